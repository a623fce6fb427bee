"""Clips as tensors: a SpeechBrain dataset over the feature cache, and its batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from speechbrain.dataio.dataset import DynamicItemDataset
from torch import Tensor
from torch.nn import functional

from glmt_lobes.core.types import Clip, FrameGrid
from glmt_lobes.data.feature_cache import FeatureCache

#: PyTorch keeps a kernel of many megabytes for each length that it sees, so padded batches have few.
_LENGTH_STEP = 32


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

    def _moved(self, move: Callable[[Tensor], Tensor]) -> "Batch":
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        moved: dict[str, Any] = {
            name: move(value) for name, value in values.items() if value is not None and "lengths" not in name
        }
        return replace(self, **moved)

    def to(self, device: str) -> "Batch":
        return self._moved(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        return self._moved(Tensor.pin_memory)


@dataclass
class _Targets:
    labels: Sequence[str]
    grid: FrameGrid

    def __post_init__(self) -> None:
        self.columns = {label: column for column, label in enumerate(self.labels)}

    def tags(self, clip: Clip) -> Tensor:
        return torch.tensor([label in (clip.tags or ()) for label in self.labels], dtype=torch.float32)

    def frames(self, clip: Clip, features: Tensor) -> Tensor:
        frames = torch.zeros(len(features), len(self.labels))
        for event in clip.events or ():
            if event.label in self.columns:
                frames[self.grid.span(event, len(features)), self.columns[event.label]] = 1
        return frames


def clip_dataset(
    clips: Sequence[Clip],
    labels: Sequence[str],
    grid: FrameGrid,
    features: FeatureCache,
    embeddings: FeatureCache | None = None,
    guide: Tensor | None = None,
) -> DynamicItemDataset:
    """`grid` is the features'; `guide` has a row per clip."""
    targets = _Targets(labels, grid)
    dataset = DynamicItemDataset({row: {"clip": clip, "row": row} for row, clip in enumerate(clips)})
    items: dict[str, tuple[Callable[..., Tensor], list[str]]] = {
        "features": (features.read, ["clip"]),
        "tags": (targets.tags, ["clip"]),
        "frames": (targets.frames, ["clip", "features"]),
    }
    if embeddings is not None:
        items["embeddings"] = (embeddings.read, ["clip"])
    if guide is not None:
        items["guide"] = (guide.__getitem__, ["row"])
    for name, (function, takes) in items.items():
        dataset.add_dynamic_item(function, takes=takes, provides=name)
    dataset.set_output_keys(["clip", *items])
    return dataset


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
    )
    if "guide" in columns:
        batch.guide = torch.stack(columns["guide"])
    if "embeddings" in columns:
        batch.embeddings, batch.embedding_lengths = _padded(columns["embeddings"])
    return batch
