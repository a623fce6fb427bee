"""`pt_tags.npz`: the scores that step 1's teacher gave the unlabelled clips."""

from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import check_format, replacing
from glmt_lobes.core.types import Clip

TAGS, FORMAT_VERSION = "pt_tags.npz", 1


def write_tags(folder: Path, clips: Sequence[Clip], tags: np.ndarray) -> None:
    with replacing(folder / TAGS) as partial:
        np.savez(partial, format_version=FORMAT_VERSION, keys=[clip.sound_key for clip in clips], tags=tags)


def tags_by_sound(folder: Path) -> dict[str, np.ndarray]:
    """Each tagged clip's scores, by its `sound_key`. Empty for a run that had no PT."""
    path = folder / TAGS
    try:
        with np.load(path) as stored:
            check_format(path, int(stored["format_version"]), FORMAT_VERSION)
            return dict(zip(stored["keys"], stored["tags"], strict=True))
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, EOFError, BadZipFile):
        raise GlmtError(f"{path} is damaged") from None


def read_tags(folder: Path, clips: Sequence[Clip]) -> np.ndarray:
    """The scores of `clips`, `[clip, class]`. Labelled clips need none, and get zeros."""
    if not (by_key := tags_by_sound(folder)):
        raise GlmtError(
            f"guide_weight needs PT's tags, and {folder / TAGS} is missing; give step 1's run folder"
        )
    if untagged := [clip.name for clip in clips if clip.tags is None and clip.sound_key not in by_key]:
        raise GlmtError(f"step 1 in {folder} did not tag {untagged[0]}; train it on the same corpus")
    zeros = np.zeros_like(next(iter(by_key.values())))
    return np.stack([by_key[clip.sound_key] if clip.tags is None else zeros for clip in clips])
