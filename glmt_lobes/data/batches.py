"""Clips as tensors: a dataset over the feature cache, and its batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from glmt_lobes.core.types import Clip, FrameGrid
from glmt_lobes.data.feature_cache import FeatureCache
from glmt_lobes.gpu import upload

#: PyTorch keeps a kernel of many megabytes for each length that it sees, so padded batches have few.
_LENGTH_STEP = 32
_CLIPS_AT_ONCE = 16  # In float32, about as much memory as a training step.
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
        return self._moved(lambda tensor: upload(tensor, device))

    def pin_memory(self) -> "Batch":
        return self._moved(Tensor.pin_memory)


class Crop(NamedTuple):
    block: Clip
    start: float  #: In seconds from the block's start. At the block's end it goes on from its start.
    seconds: float  #: Once it is played at `speed`.
    speed: float


class InOrder(torch.utils.data.Dataset):
    """The batches of a test set. A long recording comes alone, as its `Clip`, to be scored from its audio."""

    def __init__(self, dataset: "ClipDataset", is_long: Callable[[Clip], bool]) -> None:
        self.dataset, self.groups = dataset, list[list[int] | Clip]()
        for row, clip in enumerate(dataset.clips):
            if is_long(clip):
                self.groups.append(clip)
            elif self.groups and isinstance(last := self.groups[-1], list) and len(last) < _CLIPS_AT_ONCE:
                last.append(row)
            else:
                self.groups.append([row])

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, number: int) -> Batch | Clip:
        group = self.groups[number]
        return group if isinstance(group, Clip) else collate([self.dataset[row] for row in group])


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

    def _cropped(self, crop: Crop) -> dict[str, Any]:
        block, count = (
            self.features.open(crop.block),
            round(crop.seconds * self.grid.sample_rate) // self.grid.hop + 1,
        )
        rows = np.rint(self.grid.frames(crop.start) + crop.speed * np.arange(count)).astype(int)
        is_looped = crop.seconds * crop.speed > crop.block.duration
        rows = rows % len(block) if is_looped else rows.clip(max=len(block) - 1)
        start, end = self.grid.seconds(rows.min() - 1), self.grid.seconds(rows.max() + 2)
        events = [event for event in crop.block.events or () if event.onset < end and event.offset > start]
        frames = np.zeros((count, len(self.labels)), np.float32)
        for event, shares in zip(events, self.grid.coverage(events, rows).T, strict=True):
            frames[:, self.labels.index(event.label)] += shares
        targets = torch.from_numpy(frames.clip(max=1))
        tags = (targets.amax(dim=0) > 0).float()
        example = {
            "clip": crop.block,
            "features": torch.from_numpy(block[rows]),
            "tags": tags,
            "frames": targets,
        }
        if self.embeddings is not None:
            steps = self.embeddings.open(crop.block)
            kept = max(round(count * len(steps) / len(block)), 1)
            middles = rows[(2 * np.arange(kept) + 1) * count // (2 * kept)]
            example["embeddings"] = torch.from_numpy(steps[middles * len(steps) // len(block)]).float()
        return example

    def __getitem__(self, row: int | Crop) -> dict[str, Any]:
        if isinstance(row, Crop):
            return self._cropped(row)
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
