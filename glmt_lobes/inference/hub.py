"""Where a model's name points: a folder, or a repository on the Hugging Face hub."""

import re
from pathlib import Path

import huggingface_hub
from speechbrain.utils.fetching import FetchConfig

from glmt_lobes.core.errors import reporting

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_DATA_FILES = ["*.json", "*.yaml", "*.safetensors", "README.md"]


def locate_model(
    source: str | Path, savedir: str | Path | None, config: FetchConfig, with_code: bool
) -> Path:
    """The model's folder, downloaded first if `source` is a hub id.

    SpeechBrain's own `fetch` would send any mistyped path to the hub, and would prefer whatever
    an earlier model left in `savedir`.
    """
    path = Path(source)
    if (
        not (isinstance(source, str) and _HUB_ID.fullmatch(source))
        or path.parent.exists()
        or path.name == "model"
    ):
        return path
    with reporting(f"{source} is not a folder, and the hub did not give it"):
        folder = huggingface_hub.snapshot_download(
            source,
            revision=config.revision,
            token=config.token,
            cache_dir=config.huggingface_cache_dir,
            local_dir=savedir,
            local_files_only=not config.allow_network,
            allow_patterns=[*_DATA_FILES, "*.py"] if with_code else _DATA_FILES,
        )
    return Path(folder)
