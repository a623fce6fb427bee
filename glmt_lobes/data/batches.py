"""Clips as tensors: a dataset over the feature cache, and its batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.core.types import Clip, FrameGrid
from glmt_lobes.data.feature_cache import FeatureCache

#: PyTorch keeps a kernel of many megabytes for each length that it sees, so padded batches have few.
_LENGTH_STEP = 32
#: The lengths stay on the CPU, where masks are built without waiting for a GPU.
_MOVED = ("features", "synthetic", "tags", "has_tags", "frames", "has_frames", "guide", "embeddings")


@dataclass
class Batch:
    """Targets that a clip lacks are zeros, and its `has_` flag is false."""

    features: Tensor  #: `[clip, time, band]`, log-mel in dB.
    lengths: Tensor | None  #: Relative, and always on the CPU; None if no clip is padded.
    synthetic: Tensor  #: `[clip]`
    tags: Tensor  #: `[clip, class]`
    has_tags: Tensor  #: `[clip]`
    frames: Tensor  #: `[clip, time, class]`
    has_frames: Tensor  #: `[clip]`
    guide: Tensor | None = None  #: `[clip, class]`, PT's clip scores.
    embeddings: Tensor | None = None  #: `[clip, time, feature]` from a pretrained encoder.
    embedding_lengths: Tensor | None = None
    clips: Sequence[Clip] = ()
    partners: Tensor | None = None  #: `[clip]`, the row that mixup added to each.
    unmixed: "Batch | None" = None  #: The batch before mixup.
    epochs_done: float = 0.0  #: How far training has come, for a loss's schedule.

    def _moved(self, move: Callable[[Tensor], Any]) -> "Batch":
        tensors = {name: getattr(self, name) for name in _MOVED}
        return replace(self, **{name: move(tensor) for name, tensor in tensors.items() if tensor is not None})

    def to(self, device: str) -> "Batch":
        return self._moved(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        return self._moved(Tensor.pin_memory)


@dataclass
class ClipDataset(torch.utils.data.Dataset):
    clips: Sequence[Clip]
    labels: Sequence[str]
    grid: FrameGrid  #: The features'.
    features: FeatureCache
    embeddings: FeatureCache | None = None
    guide: np.ndarray | None = None  #: A row for each clip.

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, row: int) -> dict[str, Any]:
        clip = self.clips[row]
        features = self.features.read(clip)
        frames = torch.zeros(len(features), len(self.labels))
        for event in clip.events or ():
            if event.label in self.labels:
                frames[self.grid.span(event, len(features)), self.labels.index(event.label)] = 1
        tags = torch.tensor([label in (clip.tags or ()) for label in self.labels], dtype=torch.float32)
        example = {"clip": clip, "features": features, "tags": tags, "frames": frames}
        if self.embeddings is not None:
            example["embeddings"] = self.embeddings.read(clip)
        if self.guide is not None:
            example["guide"] = torch.from_numpy(self.guide[row])
        return example


def _padded(sequences: list[Tensor]) -> tuple[Tensor, Tensor | None]:
    counts = torch.tensor([len(sequence) for sequence in sequences])
    if counts.min() == counts.max():
        return torch.stack(sequences), None
    frames = -(-int(counts.max()) // _LENGTH_STEP) * _LENGTH_STEP
    padded = [functional.pad(steps, (0, 0, 0, frames - len(steps))) for steps in sequences]
    return torch.stack(padded), counts / frames


def collate(examples: list[dict[str, Any]]) -> Batch:
    columns = {key: [example[key] for example in examples] for key in examples[0]}
    batch = Batch(
        *_padded(columns["features"]),
        synthetic=torch.tensor([clip.synthetic for clip in columns["clip"]]),
        tags=torch.stack(columns["tags"]),
        has_tags=torch.tensor([clip.tags is not None for clip in columns["clip"]]),
        frames=_padded(columns["frames"])[0],
        has_frames=torch.tensor([clip.events is not None for clip in columns["clip"]]),
        clips=columns["clip"],
    )
    if "guide" in columns:
        batch.guide = torch.stack(columns["guide"])
    if "embeddings" in columns:
        batch.embeddings, batch.embedding_lengths = _padded(columns["embeddings"])
    return batch
