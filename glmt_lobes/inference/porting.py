"""A short recording with its scores and events, against which a port of the detector can be checked."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from glmt_lobes.core.files import replacing, write_json
from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.data.audio import read_audio
from glmt_lobes.decoding.decode import ScoreSet, decode
from glmt_lobes.inference.windows import WindowScorer, joined

#: Long enough for windows to overlap, and for the last to be partial.
_WINDOWS = 2.2


def write_test_clip(
    scorer: WindowScorer, settings: DecodeSettings, audio: Path | None, paths: list[Path]
) -> int:
    """Write the WAV and the JSON file at `paths`, and count the events. Without `audio`, the sound is made
    up.
    """
    rate, seconds = scorer.grid.sample_rate, _WINDOWS * scorer.window_seconds
    count = round(seconds * rate)
    samples = (
        np.resize(read_audio(audio, rate, 0.0, seconds), count) if audio else _bursts(count)
    )  # A short one loops.
    whole = np.round(samples.clip(-1, 32767 / 32768) * 32768).astype(np.int16)
    # As a port does it: each window through the whole graph.
    plain = replace(scorer, model=replace(scorer.network, halves=None), ends_at_scenes=False)
    scores = joined(list(plain.pieces([whole / np.float32(32768)], str(audio))))
    events = decode(scores, settings)
    arrays = {"frame_scores": scores.frames, "clip_scores": np.broadcast_to(scores.clip, scores.frames.shape)}
    arrays["levels"] = ScoreSet([scores]).levels(settings)[0]
    content = {"format_version": 1, "labels": scores.labels}
    content |= {"events": [[e.onset, e.offset, e.label, e.confidence] for e in events]}
    content |= {name: values.astype(float).round(5).tolist() for name, values in arrays.items()}
    with replacing(paths[0]) as partial:
        soundfile.write(partial, whole, rate)
    write_json(paths[1], content)
    return len(events)


def _bursts(count: int) -> np.ndarray:
    """Tones and hisses over quiet noise."""
    random = np.random.default_rng(0)
    samples = random.normal(0, 0.005, count)
    for number, part in enumerate(np.array_split(samples, 24)[1::2]):
        tone = np.sin(np.pi * 0.8 ** (number + 2) * np.arange(len(part)))
        part += 0.1 * (tone if number % 3 else random.normal(0, 1, len(part)))
    return samples
