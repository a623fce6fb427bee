"""What `glmt review` does."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import replacing_folder, write_text
from glmt_lobes.core.types import Event
from glmt_lobes.data.audio import read_audio
from glmt_lobes.data.findings import counted
from glmt_lobes.data.formats.common import LabelOptions
from glmt_lobes.data.names import match_names
from glmt_lobes.data.recordings import require_recordings
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.settings import with_sensitivity
from glmt_lobes.evaluation.counts import COLLAR, Matching
from glmt_lobes.evaluation.error_kinds import Verdict, verdicts
from glmt_lobes.evaluation.predictions import make_reference, read_reference, respelled
from glmt_lobes.inference.loading import open_model
from glmt_lobes.inference.many import score_paths
from glmt_lobes.reporting.cards import Deck, Heard, render_page
from glmt_lobes.reporting.review_tables import SENSITIVITIES, class_table, sensitivity_table

log = logging.getLogger(__name__)

PAGE, _EXCERPTS = "review.html", "review-excerpts"
MOST_EVENTS = 100_000


@dataclass(frozen=True)
class Review:
    page: Path
    verdicts: dict[str, list[Verdict]]  #: By recording. With no reference, each is of the kind "detection".
    unread: list[str]  #: Why, for each recording that could not be read.

    @property
    def counts(self) -> Counter[str]:
        return Counter(verdict.kind for found in self.verdicts.values() for verdict in found)


def review(
    model: str | Path,
    audio: str | Path | Sequence[str | Path],
    *,
    output_folder: str | Path,
    reference: str | Path | None = None,
    sensitivity: float = 0.5,
    collar: float = COLLAR,
    no_audio: bool = False,
    channel: int | None = None,
    device: str | None = None,
    trust_code: bool = False,
    **reading: Any,
) -> Review:
    """Write a page for looking at and hearing a model's detections and, with a reference, its errors.

    Arguments
    ---------
    model : path
        A model folder, its run, or an ONNX file.
    audio : path, or list of them
        Files, folders or patterns.
    output_folder : path
        Gets `review.html` and its excerpts, in place of an earlier review's.
    reference : path, optional
        A label file, or a folder of them.
    no_audio : bool
        Leave the sound out.
    sensitivity, collar, channel, device, trust_code, **reading
        As for `evaluate`.

    Example
    -------
    >>> review("first", "DATA/eval", reference="DATA/eval", output_folder="look").counts  # doctest: +SKIP
    Counter({'hit': 180, 'merge': 9, 'false alarm': 4})
    """
    folder, notes = Path(output_folder).expanduser(), list[str]()
    files = {recording.name: recording.path for recording in require_recordings(audio) if recording.path}
    scorer, own_settings = open_model(Path(model).expanduser(), device, trust_code)
    settings = with_sensitivity(own_settings, sensitivity)
    truth, matching = _truth(reference, list(files), scorer.labels, LabelOptions(**reading), collar, notes)
    results, unread, hours = dict[str, list[Verdict]](), list[str](), 0.0
    swept: dict[float, dict[str, list[Event]]] = {each: {} for each in sorted({*SENSITIVITIES, sensitivity})}
    with replacing_folder(folder / _EXCERPTS) as excerpts:

        def store(number: int, ending: str, content: bytes) -> str:
            (excerpts / f"{number}.{ending}").write_bytes(content)
            return f"{_EXCERPTS}/{number}.{ending}"

        deck = Deck(store, not no_audio)
        scored = tqdm(
            score_paths(scorer, files.values(), channel),
            "Reviewing",
            len(files),
            False,
            unit="file",
            disable=None,
        )
        for (name, path), scores in zip(files.items(), scored, strict=True):
            if isinstance(scores, GlmtError):
                unread.append(str(scores))
                continue
            score_set, hours = ScoreSet([scores]), hours + scores.duration / 3600
            [found] = score_set.events(settings)
            results[name] = [Verdict("detection", event) for event in found]
            if name in truth:
                results[name] = verdicts(truth[name], found, matching)
                for each, events in swept.items():
                    [events[name]] = score_set.events(with_sensitivity(own_settings, each))
            if len(deck.cards) + len(results[name]) > MOST_EVENTS:
                raise GlmtError(
                    f"a page holds at most {MOST_EVENTS:,} events: review fewer recordings at a time"
                )
            heard = Heard(
                name,
                scores,
                found,
                truth.get(name),
                partial(read_audio, path, scores.grid.sample_rate, channel=channel),
            )
            for kind, event, other in results[name]:
                deck.add_event(heard, event, kind, [other] if other else [])
        if not results:
            raise GlmtError(unread[0])

    tables = [class_table([verdict for found in results.values() for verdict in found])]
    if swept[sensitivity]:
        tables.append(sensitivity_table(truth, swept, matching, sensitivity))
    notes = [
        f"{counted(len(results), 'recording')}, {60 * hours:,.1f} minutes, at a sensitivity of"
        f" {sensitivity:g}.",
        *notes,
        *unread,
    ]
    content = {"notes": notes, "overview": None, "tables": tables, "deck": deck, "with_truth": bool(truth)}
    write_text(folder / PAGE, render_page("review.html", title="Review", **content))
    return Review(folder / PAGE, results, unread)


def _truth(
    reference: str | Path | None,
    names: list[str],
    labels: Sequence[str],
    options: LabelOptions,
    collar: float,
    notes: list[str],
) -> tuple[dict[str, tuple[Event, ...]], Matching]:
    """By the recordings' own names."""
    if reference is None:
        return {}, Matching()
    table = respelled(read_reference(Path(reference).expanduser(), options, names), labels, notes)
    if table.kind != "strong":
        raise GlmtError(f"{reference} has tags only, and a review needs events with their times")
    if not (matches := match_names(table.names, names)):
        raise GlmtError(f"{reference} labels none of these recordings")
    truth = {match: table.events[name] for name, match in matches.items()}
    if options.missing_labels == "no_events":
        truth = dict.fromkeys(names, ()) | truth
    elif len(truth) < len(names):
        notes.append(
            f"The reference lacks {counted(len(names) - len(truth), 'recording')}, whose detections are not"
            " judged."
            " If they have no events, pass --missing_labels no_events."
        )
    metric = make_reference(table).matching.metric if any(table.events.values()) else "event_f1"
    return truth, Matching(metric, collar)
