"""Where a model's name points: a folder, or a repository on the Hugging Face hub."""

import re
import shutil
from pathlib import Path

import huggingface_hub
import huggingface_hub.errors
from speechbrain.utils.fetching import FetchConfig

from glmt_lobes.core.errors import reporting

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_DATA_FILES = ["*.json", "*.yaml", "*.safetensors", "README.md"]
#: Says which model a `savedir` holds.
_SOURCE_FILE = ".glmt-source"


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
    identity, saved = f"{source} {config.revision}", Path(savedir or "", _SOURCE_FILE)
    with reporting(f"{source} is not a folder, and the hub did not give it"):
        try:
            # Not straight into `savedir`: offline, the hub's library returns whatever lies there.
            folder = huggingface_hub.snapshot_download(
                source,
                revision=config.revision,
                token=config.token or None,  # SpeechBrain's default, False, would ignore a saved login.
                cache_dir=config.huggingface_cache_dir,
                local_files_only=not config.allow_network,
                allow_patterns=[*_DATA_FILES, "*.py"] if with_code else _DATA_FILES,
            )
        except huggingface_hub.errors.LocalEntryNotFoundError:
            if savedir and saved.is_file() and saved.read_text(encoding="utf-8") == identity:
                return Path(savedir)
            raise
    if savedir:
        saved.unlink(missing_ok=True)
        shutil.copytree(folder, savedir, dirs_exist_ok=True, copy_function=shutil.copyfile)
        saved.write_text(identity, encoding="utf-8")
    return Path(folder)
