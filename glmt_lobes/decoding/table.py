"""Many events as columns, for decoding and counting whole test sets at once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from glmt_lobes.core.types import Event


@dataclass(frozen=True, eq=False)
class EventTable:
    """One row for each event. Clips, labels and operating points are numbered from 0."""

    point: np.ndarray
    clip: np.ndarray
    label: np.ndarray
    onset: np.ndarray
    offset: np.ndarray

    def __len__(self) -> int:
        return len(self.clip)

    def __getitem__(self, rows: np.ndarray) -> "EventTable":
        return EventTable(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def from_events(
        cls, clips: Iterable[Iterable[Event]], labels: Sequence[str], point: int = 0
    ) -> "EventTable":
        """Each clip's events of the classes in `labels`."""
        numbers = {label: number for number, label in enumerate(labels)}
        rows = [
            (point, clip, numbers[event.label], event.onset, event.offset)
            for clip, events in enumerate(clips)
            for event in events
            if event.label in numbers
        ]
        columns = np.array(rows, dtype=float).reshape(-1, 5).T
        return cls(*columns[:3].astype(int), *columns[3:])

    @classmethod
    def join(cls, tables: Iterable["EventTable"]) -> "EventTable":
        parts = [cls.from_events([], []), *tables]
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )

    def to_events(self, clip_count: int, labels: Sequence[str]) -> list[list[Event]]:
        """Each clip's events, by onset."""
        clips: list[list[Event]] = [[] for _ in range(clip_count)]
        table = self[np.lexsort((self.label, self.onset))]
        columns = (table.clip, table.label, table.onset, table.offset)
        for clip, label, onset, offset in zip(*(column.tolist() for column in columns), strict=True):
            clips[clip].append(Event(labels[label], onset, offset))
        return clips


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
