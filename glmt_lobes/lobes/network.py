"""The lobes assembled: the one model that training, detection and export share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from glmt_lobes.lobes.baseline_front_end import baseline_initialisation
from glmt_lobes.lobes.features import LogMel, clip_by_clip, feature_grid
from glmt_lobes.lobes.padding import mask_for, pooled_lengths


@dataclass
class HeadScores:
    """What a network's heads say. Those of a head that it lacks are None."""

    sequence: Tensor  #: The front end's output.
    lengths: Tensor | None  #: Of the sequence and the frame scores.
    frames: Tensor  #: The frame scorer's; without one, eATP's.
    embedding_clip: Tensor | None = None
    instance_clip: Tensor | None = None
    time_pooling: int = 1  #: How many frames of features make one of scores.

    @property
    def mask(self) -> Tensor:
        """`[batch, time, 1]`, true for a clip's own frames."""
        return mask_for(self.frames, self.lengths)

    @property
    def clip(self) -> Tensor:
        """Equation 1's C: the mean of the heads' clip scores."""
        heads = [scores for scores in (self.embedding_clip, self.instance_clip) if scores is not None]
        return torch.stack(heads).mean(dim=0)


class EventNetwork(nn.Module):
    """A front end with eATP and the event scorers, with the frame scorer and iATP, or with both pairs.

    Maps normalised features `[batch, time, band]` and their relative lengths to `HeadScores`.

    Arguments
    ---------
    front_end : torch.nn.Module
        Maps `(features, lengths)` to `[batch, time, feature]`. One that shortens time says by how much in a
        `time_pooling` attribute, and keeps a last, partial window.
    embedding_pooling, event_scorers : torch.nn.Module, optional
        eATP and its classifiers.
    frame_scorer, instance_pooling : torch.nn.Module, optional
        The RNN and iATP. Without iATP, each frame's score is its own weight in the clip's (linear softmax).
    initialisation : str
        `baseline` draws new weights as the official baseline does.

    Example
    -------
    >>> from glmt_lobes import EmbeddingAttentionPooling, EventScorers, PSFrontEnd
    >>> network = EventNetwork(PSFrontEnd(), EmbeddingAttentionPooling(), EventScorers())
    >>> scores = network(torch.rand(2, 20, 128))
    >>> scores.frames.shape, scores.clip.shape
    (torch.Size([2, 20, 10]), torch.Size([2, 10]))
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
        has_embedding, has_frames = embedding_pooling is not None, frame_scorer is not None
        if has_embedding != (event_scorers is not None) or (
            not has_frames and (instance_pooling or not has_embedding)
        ):
            raise ValueError(
                "the heads are eATP with event scorers, a frame scorer with or without iATP, or both"
            )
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

    @property
    def reach(self) -> int | None:
        """How many frames, on either side, a frame of `encode` depends on. None where that is not known."""
        is_known = type(self) is EventNetwork and "reach" in vars(type(self.front_end))
        return getattr(self.front_end, "reach", None) if is_known else None

    def encode(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        return self.front_end(features, lengths)

    def without_frame_scorer(self) -> "EventNetwork":
        """PS and its attention alone, sharing this network's weights."""
        return EventNetwork(self.front_end, self.embedding_pooling, self.event_scorers)

    def score(self, sequence: Tensor, lengths: Tensor | None) -> HeadScores:
        scores: dict[str, Any] = {}
        if self.embedding_pooling is not None and self.event_scorers is not None:
            embeddings, logits = self.embedding_pooling(sequence, lengths)
            scores["frames"] = logits.sigmoid()
            scores["embedding_clip"] = self.event_scorers(embeddings)
        if self.frame_scorer is not None:
            scores["frames"], states = self.frame_scorer(sequence, lengths)
            if self.instance_pooling is None:
                frames = scores["frames"] * mask_for(scores["frames"], lengths)
                scores["instance_clip"] = frames.square().sum(dim=1) / frames.sum(dim=1).clamp_min(1e-7)
            else:
                scores["instance_clip"] = self.instance_pooling(scores["frames"], states, lengths)
        return HeadScores(sequence, lengths, **scores, time_pooling=self.time_pooling)


class NetworkAverage(nn.Module):
    """The mean of the frame and clip scores of networks that have one frame rate.

    Arguments
    ---------
    networks : list of EventNetwork
        The members, which read the same features.

    Example
    -------
    >>> from glmt_lobes import EmbeddingAttentionPooling, EventScorers, PSFrontEnd
    >>> members = [EventNetwork(PSFrontEnd(), EmbeddingAttentionPooling(), EventScorers()) for _ in range(2)]
    >>> NetworkAverage(members)(torch.rand(1, 20, 128)).frames.shape
    torch.Size([1, 20, 10])
    """

    def __init__(self, networks: Sequence["EventNetwork | NetworkAverage"]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.time_pooling: int = networks[0].time_pooling

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> HeadScores:
        return self._mean([network(features, lengths) for network in self.networks])

    @property
    def reach(self) -> int | None:
        reaches: list[Any] = [network.reach for network in self.networks]
        are_alike = all(isinstance(network, EventNetwork) for network in self.networks)
        return max(reaches) if are_alike and None not in reaches else None

    def encode(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        members: Any = self.networks
        return torch.cat([network.encode(features, lengths) for network in members], dim=2)

    def score(self, sequence: Tensor, lengths: Tensor | None) -> HeadScores:
        members: Any = self.networks
        parts = sequence.split([network.front_end.output_size for network in members], dim=2)
        return self._mean(
            [network.score(part, lengths) for network, part in zip(members, parts, strict=True)]
        )

    @staticmethod
    def _mean(members: list[HeadScores]) -> HeadScores:
        frames = torch.stack([scores.frames for scores in members]).mean(dim=0)
        clip = torch.stack([scores.clip for scores in members]).mean(dim=0)
        return replace(members[0], frames=frames, embedding_clip=None, instance_clip=clip)


class Detector(nn.Module):
    """`[batch, samples]` to frame scores `[batch, time, class]` and clip scores `[batch, class]`.

    Arguments
    ---------
    features : torch.nn.Module
        `LogMel`, or SpeechBrain's `Fbank`.
    normalizer : torch.nn.Module
        Standardises the features.
    network : EventNetwork or NetworkAverage
        Scores them.

    Example
    -------
    >>> from glmt_lobes import DomainNormalizer, EmbeddingAttentionPooling, EventScorers, LogMel, PSFrontEnd
    >>> network = EventNetwork(PSFrontEnd(), EmbeddingAttentionPooling(), EventScorers())
    >>> frames, clips = Detector(LogMel(), DomainNormalizer(), network)(torch.rand(1, 16000))
    >>> frames.shape, clips.shape
    (torch.Size([1, 63, 10]), torch.Size([1, 10]))
    """

    def __init__(self, features: nn.Module, normalizer: nn.Module, network: EventNetwork | NetworkAverage):
        super().__init__()
        self.features, self.normalizer, self.network = features, normalizer, network
        self.feature_grid = feature_grid(features)
        self.sample_rate = self.feature_grid.sample_rate
        self.grid = self.feature_grid.pooled(network.time_pooling)

    def frame_count(self, samples: int) -> int:
        return samples // self.grid.hop + 1

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        features, lengths = clip_by_clip(self.features, self.feature_grid.hop, waveforms, lengths)
        return self.score_features(features, lengths)[:2]

    def score_features(
        self, features: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Frame scores, clip scores and the frame scores' lengths, from log-mel features."""
        scores = self.network(self.normalizer(features), lengths)
        return *_silenced(scores, self._audible(features)), scores.lengths

    @property
    def reach(self) -> int | None:
        """How many frames of audio, on either side, a frame of `encode` depends on; None if not known."""
        reach = getattr(self.network, "reach", None)
        if reach is None or type(self.features) is not LogMel or type(self) is not Detector:
            return None
        return reach + math.ceil(self.features.n_fft / 2 / self.grid.hop)

    def encode(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The first half of `forward`: the front end's output, and last whether each frame has any sound."""
        features, lengths = clip_by_clip(self.features, self.feature_grid.hop, waveforms, lengths)
        sequence = self.network.encode(self.normalizer(features), lengths)
        return torch.cat([sequence, self._audible(features).to(sequence.dtype)], dim=2)

    def score_encoded(self, encoded: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return _silenced(self.network.score(encoded[..., :-1], lengths), encoded[..., -1:])

    def _audible(self, features: Tensor) -> Tensor:
        """`[batch, time, 1]`. Only digital silence is level across the bands."""
        audible = (features.amax(dim=2) > features.amin(dim=2)).to(features.dtype)[:, None]
        if (factor := self.network.time_pooling) > 1:
            audible = functional.max_pool1d(functional.pad(audible, (0, factor - 1)), factor)
        return audible.transpose(1, 2)


def _silenced(scores: HeadScores, audible: Tensor) -> tuple[Tensor, Tensor]:
    """In digital silence, the network's scores are guesses."""
    return scores.frames * audible, scores.clip * audible.amax(dim=1)
