"""The tables at the top of a review and of a timeline."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from glmt_lobes.core.types import Event
from glmt_lobes.decoding.table import EventTable
from glmt_lobes.evaluation.counts import Matching, event_counts
from glmt_lobes.evaluation.error_kinds import KINDS, Verdict
from glmt_lobes.reporting.tables import METRIC_NAMES, Cell, Table

SENSITIVITIES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)


def class_table(verdicts: Sequence[Verdict]) -> Table:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        counts[verdict.event.label][verdict.kind] += 1
    kinds = [kind for kind in ("detection", *KINDS) if any(kind in own for own in counts.values())]
    rows: list[list[Cell]] = [
        [label, *(str(counts[label][kind]) for kind in kinds)] for label in sorted(counts)
    ]
    return Table("Each class", ["Class", *map(str.capitalize, kinds)], rows)


def sensitivity_table(
    truth: Mapping[str, Sequence[Event]],
    swept: Mapping[float, Mapping[str, Sequence[Event]]],
    matching: Matching,
    shown: float,
) -> Table:
    """`swept` has each recording's events at each sensitivity."""
    names = list(swept[shown])
    labels = sorted({event.label for name in names for event in truth[name]})
    actual, rows = EventTable.from_events([truth[name] for name in names], labels), list[list[Cell]]()
    for sensitivity, found in swept.items():
        predicted = EventTable.from_events([found[name] for name in names], labels)
        counts = event_counts(actual, predicted, (len(names), len(labels)), matching)
        figures = (
            f"{100 * value:.1f}" for value in (*counts.macro_precision_and_recall(), counts.macro_f1())
        )
        name = f"{sensitivity:g}, this page's" if sensitivity == shown else f"{sensitivity:g}"
        rows.append([name, str(sum(map(len, found.values()))), *figures])
    header = ["Sensitivity", "Detections", "Precision", "Recall", METRIC_NAMES[matching.metric]]
    return Table("By sensitivity", header, rows, ["In percent, as means over the reference's classes."])
