"""What the peers' scripts share: the arguments, the labels, the CPU budget and the output files."""

import argparse
import csv
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import soundfile

# With one label to a frame, events that touch would be learnt as one.
GAP_SECONDS = {"cough": 0.02, "finch": 0.01}
ROUNDS, SAVED_ROUNDS = 8, (2, 4, 8)


@dataclass
class Event:
    onset: float
    offset: float
    label: str


@dataclass
class Recording:
    name: str
    audio: np.ndarray
    events: list[Event]


@dataclass
class Corpus:
    name: str
    sample_rate: int
    labels: list[str]
    splits: dict[str, list[Recording]]


class Peer(Protocol):
    hop: int

    def train_until(self, deadline: float) -> int:
        """Go on training until `time.process_time()` passes the deadline, and count the steps."""

    def validate(self) -> float:
        """The figure by which the peer chooses its checkpoint. Higher is better."""

    def get_weights(self) -> Any: ...

    def set_weights(self, weights: Any) -> None: ...

    def posteriors(self, split: str) -> Iterator[np.ndarray]:
        """Each recording's [time, class], with the background first. It may run past the end."""


def parse_arguments(description: str | None, known_sets: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, required=True, help="CPU minutes of training")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.data.name not in known_sets:
        parser.error(f"there are settings only for folders named {' or '.join(known_sets)}")
    if arguments.minutes <= 0:
        parser.error("--minutes must be above 0")
    return arguments


def read_corpus(data: Path) -> Corpus:
    splits: dict[str, list[Recording]] = {}
    rates = set()
    for split in ("strong", "validation", "eval"):
        splits[split] = []
        for name, events in _read_events(data / f"{split}.tsv").items():
            audio, rate = soundfile.read(data / split / name, dtype="float32")
            rates.add(rate)
            _widen_gaps(events, GAP_SECONDS[data.name])
            splits[split].append(Recording(name, audio, events))
    (rate,) = rates
    labels = sorted({event.label for recording in splits["strong"] for event in recording.events})
    return Corpus(data.name, rate, labels, splits)


def _read_events(table: Path) -> dict[str, list[Event]]:
    recordings: dict[str, list[Event]] = {}
    with table.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            events = recordings.setdefault(row["filename"], [])
            if row["event_label"]:
                events.append(Event(float(row["onset"]), float(row["offset"]), row["event_label"]))
    return recordings


def _widen_gaps(events: list[Event], gap: float) -> None:
    for first, second in pairwise(sorted(events, key=lambda event: event.onset)):
        trim = max(0, gap - (second.onset - first.offset)) / 2
        first.offset -= trim
        second.onset += trim


def train(peer: Peer, corpus: Corpus, output: Path, minutes: float) -> None:
    """Train in rounds of equal CPU time. Only `train_until` is on the clock."""
    output.mkdir(parents=True, exist_ok=True)
    spent, steps = 0.0, 0
    best_score, best_weights = -np.inf, None
    for done in range(1, ROUNDS + 1):
        due = minutes * done / ROUNDS
        start = time.process_time()
        steps += peer.train_until(start + 60 * (due - spent))
        spent += (time.process_time() - start) / 60
        score, weights = peer.validate(), peer.get_weights()
        print(f"{spent:.2f} CPU minutes, {steps} steps, validation {score:.4f}", flush=True)
        if score > best_score:
            best_score, best_weights = score, weights
        if done in SAVED_ROUNDS:
            peer.set_weights(best_weights)
            _save(peer, corpus, output / f"{due:g}.npz", spent)
            peer.set_weights(weights)


def _save(peer: Peer, corpus: Corpus, path: Path, cpu_minutes: float) -> None:
    arrays = {}
    for split in ("validation", "eval"):
        start = time.process_time()
        for recording, posteriors in zip(corpus.splits[split], peer.posteriors(split), strict=True):
            frames = len(recording.audio) // peer.hop
            arrays[f"{split}/{recording.name}"] = posteriors[:frames, 1:].astype(np.float16)
    arrays["detect_seconds"] = time.process_time() - start
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        np.savez(
            file,
            labels=corpus.labels,
            hop=peer.hop,
            sample_rate=corpus.sample_rate,
            cpu_minutes=cpu_minutes,
            **arrays,
        )
    partial.replace(path)
