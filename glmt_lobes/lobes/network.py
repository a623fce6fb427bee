"""The lobes assembled: the one model that training, detection and export share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.core.types import FrameGrid
from glmt_lobes.lobes.baseline_front_end import baseline_initialisation
from glmt_lobes.lobes.features import LogMel
from glmt_lobes.lobes.padding import frame_counts, pooled_lengths


@dataclass
class HeadScores:
    """What a network's heads say. Those of a head that it lacks are None."""

    sequence: Tensor  #: The front end's output.
    lengths: Tensor | None  #: Of the sequence and the frame scores.
    frames: Tensor  #: The frame scorer's; without one, eATP's.
    embedding_clip: Tensor | None = None
    instance_clip: Tensor | None = None

    @property
    def clip(self) -> Tensor:
        """Equation 1's C: the mean of the heads' clip scores."""
        heads = [scores for scores in (self.embedding_clip, self.instance_clip) if scores is not None]
        return torch.stack(heads).mean(dim=0)


class EventNetwork(nn.Module):
    """A front end with eATP and the event scorers, with the frame scorer and iATP, or with both pairs.

    A front end maps `(features, lengths)` to `[batch, time, feature]`. One that shortens time says by how
    much in a `time_pooling` attribute, and keeps a last, partial window.
    """

    def __init__(
        self,
        front_end: nn.Module,
        embedding_pooling: nn.Module | None = None,
        event_scorers: nn.Module | None = None,
        frame_scorer: nn.Module | None = None,
        instance_pooling: nn.Module | None = None,
        initialisation: Literal["default", "baseline"] = "default",
    ) -> None:
        super().__init__()
        pairs = [(embedding_pooling, event_scorers), (frame_scorer, instance_pooling)]
        if {pair.count(None) for pair in pairs} not in ({0}, {0, 2}):
            raise ValueError("heads come in pairs: eATP with event scorers, and a frame scorer with iATP")
        if initialisation not in ("default", "baseline"):
            raise ValueError(f"initialisation must be default or baseline, not {initialisation}")
        self.front_end = front_end
        self.embedding_pooling, self.event_scorers = embedding_pooling, event_scorers
        self.frame_scorer, self.instance_pooling = frame_scorer, instance_pooling
        self.time_pooling: int = getattr(front_end, "time_pooling", 1)
        if initialisation == "baseline":
            self.apply(baseline_initialisation)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> HeadScores:
        pooled = pooled_lengths(lengths, features.shape[1], self.time_pooling)
        return self.score(self.front_end(features, lengths), pooled)

    def without_frame_scorer(self) -> "EventNetwork":
        """PS and its attention alone, sharing this network's weights."""
        return EventNetwork(self.front_end, self.embedding_pooling, self.event_scorers)

    def score(self, sequence: Tensor, lengths: Tensor | None) -> HeadScores:
        scores: dict[str, Any] = {}
        if self.embedding_pooling is not None and self.event_scorers is not None:
            embeddings, logits = self.embedding_pooling(sequence, lengths)
            scores["frames"] = logits.sigmoid()
            scores["embedding_clip"] = self.event_scorers(embeddings)
        if self.frame_scorer is not None and self.instance_pooling is not None:
            scores["frames"], states = self.frame_scorer(sequence, lengths)
            scores["instance_clip"] = self.instance_pooling(scores["frames"], states, lengths)
        return HeadScores(sequence, lengths, **scores)


class NetworkAverage(nn.Module):
    """The mean of the frame and clip scores of networks that have one frame rate."""

    def __init__(self, networks: Sequence["EventNetwork | NetworkAverage"]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.time_pooling: int = networks[0].time_pooling

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> HeadScores:
        members = [network(features, lengths) for network in self.networks]
        frames = torch.stack([scores.frames for scores in members]).mean(dim=0)
        clip = torch.stack([scores.clip for scores in members]).mean(dim=0)
        return HeadScores(members[0].sequence, members[0].lengths, frames, instance_clip=clip)


class Detector(nn.Module):
    """`[batch, samples]` to frame scores `[batch, time, class]` and clip scores `[batch, class]`."""

    def __init__(
        self, features: LogMel, normalizer: nn.Module, network: EventNetwork | NetworkAverage
    ) -> None:
        super().__init__()
        self.features, self.normalizer, self.network = features, normalizer, network
        self.sample_rate = features.sample_rate
        self.grid = FrameGrid(features.hop_length, features.sample_rate).pooled(network.time_pooling)

    def frame_count(self, samples: int) -> int:
        return -(-self.features.frame_count(samples) // self.network.time_pooling)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features = self.features(waveforms, lengths)
        if lengths is not None:
            counts = frame_counts(lengths, waveforms.shape[1]).tolist()
            lengths = torch.tensor([self.features.frame_count(count) for count in counts]) / features.shape[1]
        return self.score_features(features, lengths)[:2]

    def score_features(
        self, features: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Frame scores, clip scores and the frame scores' lengths, from log-mel features."""
        scores = self.network(self.normalizer(features), lengths)
        # Only digital silence is level across the bands. The network's scores there are guesses.
        audible = (features.amax(dim=2) > features.amin(dim=2)).to(features.dtype)[:, None]
        if (factor := self.network.time_pooling) > 1:
            audible = functional.max_pool1d(functional.pad(audible, (0, factor - 1)), factor)
        return scores.frames * audible.transpose(1, 2), scores.clip * audible.amax(dim=2), scores.lengths
