"""Another system's scores in sed_scores_eval's format: a folder with a table for each clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.types import Event
from glmt_lobes.data.formats.common import LabelTable
from glmt_lobes.data.formats.headings import roles_of
from glmt_lobes.data.names import find_files
from glmt_lobes.decoding.decode import SWEEP_THRESHOLDS
from glmt_lobes.decoding.steps import Steps
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.threshold_free import Curves, Stretches, stretches_by_class


@dataclass(frozen=True)
class ScoreTables:
    folder: Path
    labels: tuple[str, ...]
    clips: dict[str, Steps]

    @property
    def durations(self) -> dict[str, float]:
        return {name: float(steps.times[-1]) for name, steps in self.clips.items()}

    def events(self, threshold: float = 0.5) -> LabelTable:
        found: list[list[Event]] = [[] for _ in self.clips]
        for label, each in zip(
            self.labels,
            stretches_by_class(Curves(self.labels, [*self.clips.values()]), self.labels),
            strict=True,
        ):
            for row in np.flatnonzero((each.appears > threshold) & (each.joins <= threshold)):
                found[each.clip[row]].append(Event(label, float(each.onset[row]), float(each.offset[row])))
        return LabelTable.of_events(self.folder, dict(zip(self.clips, found, strict=True)))


def sweep_of(classes: Sequence[Stretches]) -> EventTable:
    """The detections at the 50 operating points."""
    tables = []
    for label, each in enumerate(classes):
        for point, threshold in enumerate(SWEEP_THRESHOLDS.astype(np.float32)):
            rows = np.flatnonzero((each.appears > threshold) & (each.joins <= threshold))
            numbers = (np.full(len(rows), number) for number in (point, label))
            tables.append(
                EventTable(next(numbers), each.clip[rows], next(numbers), each.onset[rows], each.offset[rows])
            )
    return EventTable.join(tables)


def holds_scores(folder: Path) -> bool:
    """Their header is onset, offset and the classes."""
    if not folder.is_dir() or not (first := next(folder.glob("[!.]*.tsv"), None)):
        return False
    with first.open(encoding="utf-8-sig", errors="replace") as file:
        header, row = (file.readline(2**20).rstrip("\n").split("\t") for _ in range(2))
    if (
        header[:2] != ["onset", "offset"]
        or not header[2:]
        or {"label", "filename"} & roles_of(header[2:3]).keys()
    ):
        return False
    return bool(pd.to_numeric(pd.Series(row), errors="coerce").notna().all())


def read_score_tables(folder: Path) -> ScoreTables:
    if not holds_scores(folder):
        raise GlmtError(
            f"{folder} is no folder of score tables: each clip's .tsv has onset, offset and the classes"
        )
    labels, clips = None, {}
    for path in find_files(folder, {".tsv"}):
        if path.parent != folder:
            raise GlmtError(f"both {folder} and {path.parent} hold scores: name one system's folder")
        with reporting(f"cannot read {path} as a table of scores"):
            table = pd.read_csv(path, sep="\t", dtype=float, encoding="utf-8-sig")
            labels = labels or tuple(table.columns[2:])
            if set(table.columns) != {"onset", "offset", *labels}:
                raise ValueError("it has other classes than the first")
            onsets, offsets = table["onset"].to_numpy(), table["offset"].to_numpy()
            if not len(table) or not np.isfinite(table.to_numpy()).all():
                raise ValueError("it is empty, or has a cell that is no number")
            if (
                (offsets < onsets).any()
                or not np.allclose(onsets[1:], offsets[:-1], rtol=0, atol=1e-3)
                or onsets[0] < 0
            ):
                raise ValueError("each row must begin where the one before ends")
        clips[unquote(path.stem)] = Steps(
            np.append(onsets, offsets[-1]), table[list(labels)].to_numpy(np.float32)
        )
    return ScoreTables(folder, labels or (), clips)
