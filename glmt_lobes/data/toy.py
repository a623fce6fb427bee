"""A small synthesised corpus in DESED's layout, for the demo and for tests."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from glmt_lobes.core.files import replacing, write_text
from glmt_lobes.core.types import Event

SAMPLE_RATE = 16000
CLIP_SECONDS = 4

_Sound = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _beep(time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.sin(2 * np.pi * random.uniform(2200, 2800) * time)


def _hum(time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    harmonics = np.arange(1, 5)[:, None]
    return (np.sin(2 * np.pi * random.uniform(100, 140) * harmonics * time) / harmonics).sum(axis=0)


def _siren(time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    pitch = random.uniform(950, 1200) + 200 * np.sin(2 * np.pi * random.uniform(4, 6) * time)
    return np.sin(2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE)


def _hiss(time: np.ndarray, random: np.random.Generator) -> np.ndarray:
    low = random.uniform(4000, 5000)
    return _noise(len(time), random, lambda hertz: (hertz > low) & (hertz < low + 2500))


SOUNDS: dict[str, _Sound] = {"Beep": _beep, "Hiss": _hiss, "Hum": _hum, "Siren": _siren}

#: Each subset's folder, label file, size at scale 1, and the columns of its labels.
_SUBSETS = (
    ("train/synthetic20/soundscapes", "train/synthetic20/soundscapes.tsv", 120, "strong"),
    ("train/weak", "train/weak.tsv", 80, "weak"),
    ("train/unlabel_in_domain", "train/unlabel_in_domain.tsv", 160, "names"),
    ("validation", "validation/validation.tsv", 40, "strong"),
    ("eval/public", "eval/public.tsv", 40, "strong"),
)
_HEADERS = {
    "strong": "filename\tonset\toffset\tevent_label",
    "weak": "filename\tevent_labels",
    "names": "filename",
}


def make_toy_corpus(folder: Path | str, scale: float = 1.0, seed: int = 0) -> None:
    """Write four toy sounds over noise. Each subset has every class, whatever the scale."""
    for subset, (audio_folder, table, size, kind) in enumerate(_SUBSETS):
        lines = [_HEADERS[kind]]
        for index in range(max(len(SOUNDS), round(size * scale))):
            random = np.random.default_rng([seed, subset, index])
            events = _draw_events(index, random)
            name = f"{Path(audio_folder).name}_{index:04}.wav"
            with replacing(Path(folder, "audio", audio_folder, name)) as partial:
                soundfile.write(partial, _render(events, random), SAMPLE_RATE, subtype="PCM_16")
            lines += _rows(name, events, kind)
        write_text(Path(folder, "metadata", table), "\n".join(lines) + "\n")


def _draw_events(index: int, random: np.random.Generator) -> list[Event]:
    """One to three sounds of different classes, the first in turn; every ninth clip is empty."""
    if index % 9 == 8:
        return []
    labels = list(SOUNDS)
    first = labels.pop(index % len(labels))
    events = []
    for label in [first, *map(str, random.permutation(labels)[: random.choice([0, 0, 1, 1, 2])])]:
        length = random.uniform(0.4, 2.0)
        onset = random.uniform(0, CLIP_SECONDS - length)
        events.append(Event(label, round(onset, 3), round(onset + length, 3)))
    return sorted(events, key=lambda event: event.onset)


def _noise(count: int, random: np.random.Generator, gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    size = CLIP_SECONDS * SAMPLE_RATE  # One size for all, as an FFT of an awkward length is slow.
    spectrum = np.fft.rfft(random.standard_normal(size)) * gain(np.fft.rfftfreq(size, 1 / SAMPLE_RATE))
    return np.fft.irfft(spectrum)[:count]


def _at_level(samples: np.ndarray, decibels: float) -> np.ndarray:
    return samples * 10 ** (decibels / 20) / samples.std()


def _render(events: list[Event], random: np.random.Generator) -> np.ndarray:
    slope = random.uniform(0, 0.7)
    background = _noise(CLIP_SECONDS * SAMPLE_RATE, random, lambda hertz: (hertz + 100) ** -slope)
    mixture = _at_level(background, random.uniform(-48, -36))
    for event in events:
        first, last = round(event.onset * SAMPLE_RATE), round(event.offset * SAMPLE_RATE)
        time = np.arange(last - first) / SAMPLE_RATE
        fade = np.minimum(1, np.minimum(time, time[::-1]) / 0.01)
        mixture[first:last] += _at_level(SOUNDS[event.label](time, random), random.uniform(-30, -20)) * fade
    return mixture


def _rows(name: str, events: list[Event], kind: str) -> list[str]:
    if kind == "names":
        return [name]
    if kind == "weak":
        return [f"{name}\t{','.join(sorted(event.label for event in events))}"]
    rows = [f"{name}\t{event.onset:.3f}\t{event.offset:.3f}\t{event.label}" for event in events]
    return rows or [f"{name}\t\t\t"]
