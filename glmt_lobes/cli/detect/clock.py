"""Clock time, from the names that field recorders give their files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import Event
from glmt_lobes.reporting.event_tables import Totals

PERIODS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
_FIELDS = {
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
    "%": "%",
}
_FIELDS |= dict.fromkeys("ymdHMS", r"\d\d")
_MOST_PLOTTED = 12


def start_time(path: Path, pattern: str) -> datetime:
    """From the last place in the path that fits, so that a serial number before it does no harm."""
    fields = set(re.findall("%(.)", pattern))
    if not fields <= _FIELDS.keys() or not (fields & {"Y", "y"} and fields & {"d", "j"}):
        raise GlmtError(
            f"--time_pattern needs a date, in the fields %{', %'.join(_FIELDS)}: such as %Y%m%d_%H%M%S"
        )
    parts = (
        _FIELDS[part[1]] if part[:1] == "%" and part[1:] else re.escape(part)
        for part in re.split("(%.)", pattern)
    )
    for text in reversed(re.findall(rf"(?<!\d)(?=({''.join(parts)})(?!\d))", path.absolute().as_posix())):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, pattern)
    raise GlmtError(f"{printable(str(path))} has no time of the form {pattern} in its name")


class Periods:
    """Each class's events in each hour or day, with how much of it was recorded."""

    header = ("period", "event_label", "count", "seconds", "hours_recorded", "count_per_hour")

    def __init__(self, period: str, labels: Sequence[str]) -> None:
        self._period, self._labels = period, labels
        self._totals: dict[datetime, Totals] = defaultdict(lambda: Totals(labels))
        self._hours: dict[datetime, float] = defaultdict(float)

    def _floor(self, time: datetime) -> datetime:
        return time.replace(
            hour=time.hour if self._period == "hour" else 0, minute=0, second=0, microsecond=0
        )

    def add(self, start: datetime, seconds: float, events: Iterable[Event]) -> None:
        """An event counts where it begins."""
        period, end = self._floor(start), start + timedelta(seconds=seconds)
        while period < end:
            following = period + PERIODS[self._period]
            self._hours[period] += (min(following, end) - max(period, start)) / timedelta(hours=1)
            period = following
        for event in events:
            self._totals[self._floor(start + timedelta(seconds=event.onset))].add([event])

    def rows(self) -> list[tuple[Any, ...]]:
        """Only periods that were recorded, so a count of 0 means that nothing was heard."""
        return [
            (self._name(period), label, count, seconds, round(hours, 6), round(count / hours, 3))
            for period, hours in sorted(self._hours.items())
            for label, count, seconds in self._totals[period].rows()
        ]

    def _name(self, period: datetime) -> str:
        return period.isoformat(" ", "minutes") if self._period == "hour" else period.date().isoformat()

    def plot(self, path: Path) -> None:
        from matplotlib import dates  # Matplotlib would slow every start.
        from matplotlib.figure import Figure

        from glmt_lobes.reporting.drawing import WIDTH, drawing

        periods, width = sorted(self._hours), PERIODS[self._period] / timedelta(days=1)
        counts = {
            label: [self._totals[period].counts.get(label, 0) for period in periods] for label in self._labels
        }
        shown = sorted(counts, key=lambda label: -sum(counts[label]))[:_MOST_PLOTTED]
        hours, places = (
            [self._hours[period] for period in periods],
            dates.date2num([p.replace(tzinfo=None) for p in periods]),
        )
        panels = {
            f"{printable(label)}: events for each hour recorded": [
                count / own for count, own in zip(counts[label], hours, strict=True)
            ]
            for label in shown
        }
        with drawing(), replacing(path) as partial:
            figure = Figure((WIDTH, 1.2 * len(panels) + 2))
            *rows, effort = figure.subplots(len(panels) + 1, sharex=True)
            for axes, (label, values) in zip(
                [*rows, effort], [*panels.items(), ("Hours recorded", hours)], strict=True
            ):
                axes.bar(places, values, 0.9 * width, align="edge", color="0.6" if axes is effort else "C0")
                axes.set_title(label, loc="left")
                axes.set_ylim(bottom=0)
            effort.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            effort.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            figure.savefig(partial, dpi=110)
