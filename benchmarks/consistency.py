"""Measure whether a model's events survive long recordings, other sample rates and ONNX.

python benchmarks/consistency.py MODEL DATA/audio/eval/public DATA/metadata/eval/public.tsv
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.core.types import Event
from glmt_lobes.data.audio import read_audio
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import Counts, event_counts
from glmt_lobes.inference.events import by_onset, decode_pieces
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.inference.onnx_export import export_onnx
from glmt_lobes.inference.windows import WindowScorer

Clips = Sequence[Sequence[Event]]
CHECKS = ("joined", "rates", "onnx")


class Trial:
    def __init__(self, model: Path, audio: Path, reference: Path) -> None:
        self.saved = load_model(model)
        self.scorer, self.rate = open_model(model, "cpu")[0], self.saved.detector.sample_rate
        events = read_labels(reference).events
        self.truth = list(events.values())
        self.clips = [read_audio(audio / name, self.rate) for name in events]
        self.alone = [self.detect(clip) for clip in self.clips]

    def detect(self, samples: np.ndarray, scorer: WindowScorer | None = None) -> list[Event]:
        pieces = (scorer or self.scorer).pieces([samples], "a clip")
        return by_onset(decode_pieces(pieces, self.saved.decoding), self.saved.labels)

    def counts(self, truth: Clips, found: Clips) -> Counts:
        tables = [EventTable.from_events(clips, self.saved.labels) for clips in (truth, found)]
        return event_counts(*tables, (len(truth), len(self.saved.labels)))

    def row(self, name: str, truth: Clips, found: Clips, alone: Clips | None = None) -> str:
        f1, near, same = self.counts(truth, found).macro_f1(), "", ""
        if alone is not None:
            near = str(self.counts(alone, found).hits.sum())
            same = str(sum(len(set(ours) & set(theirs)) for ours, theirs in zip(found, alone, strict=True)))
        share = f1 / self.counts(self.truth, self.alone).macro_f1()
        return f"| {name} | {100 * f1:.1f} | {share:.0%} | {sum(map(len, found))} | {near} | {same} |"

    def joined(self) -> Iterator[str]:
        random = np.random.default_rng(0)
        count = len(self.clips)
        for name, pauses in {
            "joined end to end, after 3.3 s of silence": [3.3] + [0] * (count - 1),
            "joined with 0 to 5 s of silence between": random.uniform(0, 5, count),
        }.items():
            parts, truth, start = [], [], 0
            for clip, events, pause in zip(self.clips, self.truth, pauses, strict=True):
                parts += [np.zeros(round(pause * self.rate), np.float32), clip]
                start += len(parts[-2])
                shift = start / self.rate
                truth += [Event(event.label, event.onset + shift, event.offset + shift) for event in events]
                start += len(clip)
            yield self.row(name, [truth], [self.detect(np.concatenate(parts))])
            if self.scorer.ends_at_scenes:
                plain = replace(self.scorer, ends_at_scenes=False)
                yield self.row(
                    "the same, with windows across scenes",
                    [truth],
                    [self.detect(np.concatenate(parts), plain)],
                )

    def rates(self) -> Iterator[str]:
        for rate, channels in ((self.rate, 2), (44100, 1), (48000, 2)):
            found = []
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "clip.wav")
                for clip in self.clips:
                    # Not the resampler that glmt reads with.
                    samples = resample_poly(clip, rate, self.rate)
                    soundfile.write(path, np.stack([samples] * channels, axis=1), rate, "FLOAT")
                    found.append(self.detect(read_audio(path, self.rate)))
            yield self.row(
                f"{rate / 1000:g} kHz {'mono' if channels == 1 else 'stereo'}", self.truth, found, self.alone
            )

    def onnx(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as folder:
            export_onnx(self.saved, Path(folder, "model.onnx"))
            scorer = open_model(Path(folder, "model.onnx"))[0]
        yield self.row(
            "ONNX Runtime", self.truth, [self.detect(clip, scorer) for clip in self.clips], self.alone
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("model", "audio", "reference"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    options = parser.parse_args()
    keep_freed_memory()
    trial = Trial(options.model, options.audio, options.reference)
    print("| Clips | Event F1 | F1 kept | Events | Within collars | Identical |\n|---|---|---|---|---|---|")
    print(trial.row("each alone", trial.truth, trial.alone))
    for check in options.checks:
        for row in getattr(trial, check)():
            print(row, flush=True)


if __name__ == "__main__":
    main()
