"""Trying a stage's settings before any data is read."""

from typing import Any

import torch

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.recipe.settings import Settings


def check_settings(settings: Settings) -> dict[str, Any]:
    """Build the stage for a stand-in class and run its networks once, so that a mistake shows at once."""
    hparams = settings.build(n_classes=1)
    build_settings(hparams["decoding"], ["any class"], [])
    if hparams.get("imitator") is not None and hparams.get("tag_encoder") is None:
        raise GlmtError("an imitator needs a tag_encoder")
    kept = ["ps"] if settings.stage == "gl" else ["student", "teacher"]
    for name, entry in hparams["detectors"].items():
        if not isinstance(entry, dict) or entry.get("network") not in kept:
            raise GlmtError(f"the detector {name} needs a network: {' or '.join(kept)}")
    try:
        with torch.no_grad():
            features = hparams["compute_features"](torch.rand(2, hparams["sample_rate"]))
            for name, module in hparams["modules"].items():
                if name != "pt" or hparams["tag_encoder"] is None:
                    scores = module.eval()(features)
                    if name in kept and hparams.get("imitator") is not None:
                        hparams["imitator"].linear(scores.sequence)
    except (RuntimeError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise GlmtError(f"the modules of {settings.stage} do not fit together: {cause}") from error
    try:
        hparams["opt_class"]([torch.nn.Parameter(torch.zeros(2, 2))])
    except (RuntimeError, TypeError, ValueError) as error:
        raise GlmtError(f"cannot build opt_class: {str(error).splitlines()[0]}") from error
    return hparams
