"""Sound event detection for SpeechBrain: Guided Learning followed by Mean Teacher.

YAML files and saved models name classes by this top level only. The names load on first use,
so importing the package does not import torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_LOBES = {
    "LogMel": "lobes.features",
    "DomainNormalizer": "lobes.features",
    "PSFrontEnd": "lobes.ps_front_end",
    "PTFrontEnd": "lobes.pt_front_end",
    "BaselineFrontEnd": "lobes.baseline_front_end",
    "EmbeddingAttentionPooling": "lobes.heads",
    "EventScorers": "lobes.heads",
    "FrameScorer": "lobes.heads",
    "InstanceAttentionPooling": "lobes.heads",
    "EventNetwork": "lobes.network",
    "NetworkAverage": "lobes.network",
    "Detector": "lobes.network",
}
_OTHERS = {
    "Augmenter": "training.augmentation",
    "EmbeddingFrontEnd": "lobes.pretrained_encoder",
    "Imitator": "training.imitation",
    "Muon": "training.muon",
    "PretrainedEncoder": "lobes.pretrained_encoder",
    "Schedule": "training.schedule",
    "SoundEventDetector": "inference.detector",
}

#: The classes that an untrusted model folder may build.
LOBE_NAMES = frozenset(_LOBES)
__all__ = [*_LOBES, *_OTHERS]


def __getattr__(name: str) -> Any:
    module = _LOBES.get(name) or _OTHERS.get(name)
    if module is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
