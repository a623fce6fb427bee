"""Corpora with fewer labels than their publishers gave: some events become tags, or are hidden."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import glmt_lobes
from glmt_lobes.core.types import Clip


def label_rows(subset: str, clip: Clip) -> list[str]:
    if subset == "weak":
        return [f"{clip.name}\t{','.join(sorted(clip.tags))}"]
    rows = [f"{clip.name}\t{event.onset}\t{event.offset}\t{event.label}" for event in clip.events]
    return rows or [f"{clip.name}\t\t\t"]


def write_corpus(folder: Path, subsets: dict[str, Sequence[Clip]]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    for subset, clips in subsets.items():
        if not clips:
            continue
        (folder / subset).mkdir(parents=True)
        for clip in clips:
            (folder / subset / clip.name).symlink_to(clip.audio.resolve())
        if subset != "unlabelled":
            header = "filename\tevent_labels" if subset == "weak" else "filename\tonset\toffset\tevent_label"
            rows = [row for clip in clips for row in label_rows(subset, clip)]
            (folder / f"{subset}.tsv").write_text("\n".join([header, *rows, ""]))
    return folder


def with_fewer_events(data: Path, folder: Path, kept: int, others: str, seed: int) -> Path:
    """`kept` training recordings, drawn by `seed`, keep their events. The others join the subset `others`."""
    subsets = glmt_lobes.check(data).recordings
    clips = [*subsets.pop("strong", []), *subsets.pop("synthetic", [])]
    clips = [clips[row] for row in np.random.default_rng(seed).permutation(len(clips))]
    subsets["strong"], subsets[others] = clips[:kept], [*clips[kept:], *subsets.get(others, [])]
    return write_corpus(folder, subsets)
