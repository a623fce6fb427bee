"""A stage's detectors applied to a set of clips, each clip once however many processes there are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, ClipScores
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.data.batches import Batch
from glmt_lobes.gpu import full_float32
from glmt_lobes.inference.clip_scorer import window_scorer
from glmt_lobes.inference.windows import joined
from glmt_lobes.lobes.network import Detector
from glmt_lobes.lobes.padding import counts_of
from glmt_lobes.training import processes


class Scoring:
    def __init__(self, hparams: Mapping[str, Any], networks: nn.ModuleDict) -> None:
        self.detectors: dict[str, Detector] = {}
        self.whole: dict[str, str] = {}  #: For each network, the detector that has all its heads.
        self._labels, self._window_seconds = hparams.get("labels", ()), hparams["window_seconds"]
        self._decoding: Any = hparams.get("decode_settings")
        known = [name for name, module in networks.items() if hasattr(module, "time_pooling")]
        for name, entry in hparams["detectors"].items():
            if not isinstance(entry, dict) or entry.get("network") not in known:
                raise GlmtError(f"the detector {name} needs a network: {' or '.join(known)}")
            network: Any = networks[entry["network"]]
            if entry.get("without_frame_scorer"):
                network = network.without_frame_scorer()
            else:
                self.whole[entry["network"]] = name
            self.detectors[name] = Detector(hparams["compute_features"], networks["normalizer"], network)

    def start(self) -> None:
        self._clips: list[Clip] = []
        self._scores: dict[str, list[ClipScores]] = defaultdict(list)

    def add(self, batch: Batch | Clip, names: Iterable[str], device: str, precision: Any) -> None:
        """Clips count as real, and a long recording goes through the windows of `glmt detect`."""
        self._clips += [batch] if isinstance(batch, Clip) else batch.clips
        for name in names:
            detector = self.detectors[name].to(device)
            if isinstance(batch, Clip):
                audio = stream_audio(
                    batch.audio, detector.sample_rate, batch.start, batch.duration, batch.channel
                )
                windows = window_scorer(
                    detector, self._labels, self._window_seconds, self._decoding, precision
                )
                self._scores[name].append(joined(list(windows.pieces(audio, batch.name))))
                continue
            batch = batch.to(device)
            with full_float32(device), precision:
                frames, tags, lengths = detector.score_features(batch.features, batch.lengths)
            rows = zip(
                batch.clips, counts_of(frames, lengths), frames.cpu().numpy(), tags.cpu().numpy(), strict=True
            )
            for clip, count, frame, tag in rows:
                self._scores[name].append(
                    ClipScores(frame[:count], tag, self._labels, detector.grid, clip.duration)
                )

    def clips(self) -> list[Clip]:
        return processes.joined(self._clips)

    def scores(self, name: str) -> list[ClipScores]:
        return processes.joined(self._scores[name])
