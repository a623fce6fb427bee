"""Tiny corpora for tests."""

import zlib

import numpy as np
import soundfile

from glmt_lobes.data.corpus import prepare_corpus

RATE = 2000
STRONG_HEADER = "filename\tonset\toffset\tevent_label"


def write_noise(path, seconds=1.0, rate=RATE, **options):
    """Noise that differs from that of any other path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    soundfile.write(path, random.uniform(-0.3, 0.3, round(seconds * rate)), rate, **options)
    return path


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def add_strong(folder, subset, clips, seconds=1.0):
    """`clips` maps each file name to its (onset, offset, label) rows."""
    rows = [STRONG_HEADER]
    for name, events in clips.items():
        write_noise(folder / subset / name, seconds)
        rows += ["\t".join(map(str, (name, *event))) for event in events] or [name]
    write_lines(folder / f"{subset}.tsv", *rows)


def add_weak(folder, subset, clips, seconds=1.0):
    for name in clips:
        write_noise(folder / subset / name, seconds)
    rows = (f"{name}\t{tags}" for name, tags in clips.items())
    write_lines(folder / f"{subset}.tsv", "filename\tevent_labels", *rows)


def dogs(prefix, count):
    return {f"{prefix}{index}.wav": [(0.1, 0.5, "Dog")] for index in range(count)}


def prepare(folder, subsets=None, window_seconds=10, validation_share=0.2, cache_folder=None):
    paths = {"data_folder": folder, "subsets": subsets or {}, "cache_folder": cache_folder}
    return prepare_corpus({**paths, "window_seconds": window_seconds, "validation_share": validation_share})


def names(clips):
    return [clip.name for clip in clips]
