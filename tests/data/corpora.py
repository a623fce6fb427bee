"""Tiny corpora for tests."""

import zlib

import av
import numpy as np
import soundfile

from glmt_lobes.core.yaml_trees import SHIPPED, read_tree
from glmt_lobes.data.corpus import prepare_corpus

RATE = 2000
DEFAULTS = read_tree(SHIPPED["gl"])
STRONG_HEADER = "filename\tonset\toffset\tevent_label"


def write_noise(path, seconds=1.0, rate=RATE, **options):
    """Noise that differs from that of any other path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    soundfile.write(path, random.uniform(-0.3, 0.3, round(seconds * rate)), rate, **options)
    return path


def write_media(path, samples, rate, codec, start=0.0, with_video=False):
    """Mono sound that begins `start` seconds into the file."""
    with av.open(str(path), "w") as container:
        if with_video:
            video = container.add_stream("mpeg4", rate=5, width=16, height=16)
        sound = container.add_stream(codec, rate=rate, layout="mono")
        for _ in range(round(5 * (start + len(samples) / rate))) if with_video else ():
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        for first in range(0, len(samples), 1024):
            frame = av.AudioFrame.from_ndarray(
                samples[None, first : first + 1024].astype(np.float32), "flt", "mono"
            )
            frame.rate, frame.pts = rate, round(start * rate) + first
            container.mux(sound.encode(frame))
        container.mux(sound.encode(None))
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


def prepare(folder, subsets=None, **settings):
    given = {"data_folder": folder, "subsets": subsets or {}, "validation_share": 0.2, **settings}
    return prepare_corpus({**DEFAULTS, **given})


def names(clips):
    return [clip.name for clip in clips]
