"""A stage's networks applied to whole sets of clips, each clip once however many processes there are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from speechbrain.dataio.dataset import DynamicItemDataset
from torch import nn

from glmt_lobes.core.types import Clip, ClipScores
from glmt_lobes.data.batches import Batch, collate
from glmt_lobes.lobes.network import Detector
from glmt_lobes.lobes.padding import frame_counts
from glmt_lobes.training import processes

_CLIPS_AT_ONCE = 16  # In float32, about as much memory as a training step.


@dataclass(frozen=True)
class ClipSet:
    clips: Sequence[Clip]
    dataset: DynamicItemDataset
    labels: tuple[str, ...]
    device: str

    def _batches(self) -> Iterator[tuple[range, Batch]]:
        share, size = processes.own_share(len(self.clips)), _CLIPS_AT_ONCE
        for first in range(0, len(share), size):
            rows = share[first : first + size]
            yield rows, collate([self.dataset[row] for row in rows]).to(self.device)

    @torch.no_grad()
    def scores(self, detectors: Mapping[str, Detector]) -> dict[str, list[ClipScores]]:
        """Clips count as real, as they do in `glmt detect`."""
        found: dict[str, list[ClipScores]] = {name: [] for name in detectors}
        for rows, batch in self._batches():
            for name, detector in detectors.items():
                frames, clips, lengths = detector.eval().score_features(batch.features, batch.lengths)
                counts = frame_counts(torch.ones(len(rows)) if lengths is None else lengths, frames.shape[1])
                for row, count, frame, clip in zip(
                    rows, counts, frames.cpu().numpy(), clips.cpu().numpy(), strict=True
                ):
                    duration = self.clips[row].duration
                    found[name].append(ClipScores(frame[:count], clip, self.labels, detector.grid, duration))
        return {name: processes.joined(share) for name, share in found.items()}

    @torch.no_grad()
    def tags(self, pt: nn.Module, normalizer: nn.Module) -> np.ndarray:
        """PT's clip scores, `[clip, class]`."""
        share = []
        for _, batch in self._batches():
            if batch.embeddings is None:
                scores = pt.eval()(normalizer(batch.features, batch.synthetic), batch.lengths)
            else:
                scores = pt.eval()(batch.embeddings, batch.embedding_lengths)
            share += list(scores.clip.cpu().numpy())
        return np.array(processes.joined(share)).reshape(len(self.clips), len(self.labels))
