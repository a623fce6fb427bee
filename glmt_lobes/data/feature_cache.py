"""Each clip's features in a file of its own, so that no corpus has to fit in memory."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing
from glmt_lobes.core.types import Clip
from glmt_lobes.data.audio import read_clip
from glmt_lobes.gpu import full_float32

FORMAT_VERSION = 1
_HEADER_BYTES = 128  # Of a .npy file. A power cut can leave one that is no longer.
_CLIPS_AT_ONCE = 32


class FeatureCache:
    """Keyed on the audio's content and on `settings`, a text that changes whenever the features would.

    `extractor` maps `[1, samples]` at `rate` to `[1, time, feature]`.
    Files appear whole or not at all, so runs can share a cache and be killed at any time.
    """

    def __init__(self, folder: Path, extractor: nn.Module, rate: int, settings: str) -> None:
        key = hashlib.sha256(f"{FORMAT_VERSION} {settings}".encode()).hexdigest()[:16]
        self.folder = folder / "features" / key
        self.extractor, self.rate = extractor, rate

    def _path(self, clip: Clip) -> Path:
        key = clip.sound_key
        return self.folder / key[:2] / f"{key}.npy"

    def _holds(self, clip: Clip) -> bool:
        path = self._path(clip)
        return path.exists() and path.stat().st_size > _HEADER_BYTES

    @torch.no_grad()
    def fill(self, clips: Sequence[Clip], device: str = "cpu", progress_bar: bool = False) -> None:
        missing = [clip for clip in dict.fromkeys(clips) if not self._holds(clip)]
        if not missing:
            return
        extractor, rate = self.extractor.to(device).eval(), self.rate
        with (
            full_float32(device),
            ThreadPoolExecutor(torch.get_num_threads()) as readers,
            tqdm(
                total=len(missing), desc="Features", unit="clip", disable=None if progress_bar else True
            ) as progress,
        ):
            for first in range(0, len(missing), _CLIPS_AT_ONCE):
                group = missing[first : first + _CLIPS_AT_ONCE]
                sounds = readers.map(lambda clip: read_clip(clip, rate), group)
                for clip, sound in zip(group, sounds, strict=True):
                    features = extractor(torch.from_numpy(sound)[None].to(device))[0]
                    if features.dtype == torch.bfloat16:  # NumPy has no such type.
                        features = features.float()
                    with replacing(self._path(clip)) as partial:
                        np.save(partial, features.contiguous().cpu().numpy())
                progress.update(len(group))
        extractor.cpu()
        torch.cuda.empty_cache()

    def read(self, clip: Clip) -> Tensor:
        return torch.from_numpy(self.open(clip, mode=None)).float()

    def open(self, clip: Clip, mode: Literal["r"] | None = "r") -> np.ndarray:
        """By default mapped, so that only the frames that are used are read."""
        try:
            return np.load(self._path(clip), mode)
        except (ValueError, EOFError):
            self._path(clip).unlink(missing_ok=True)
            raise GlmtError(
                f"the cached features of {clip.name} were damaged; the same command makes them again"
            ) from None

    def __getstate__(self) -> dict[str, Path]:
        """Loader processes only read."""
        return {"folder": self.folder}
