"""Scores, clips and predictions on disk: our own compact forms, DCASE's, and sed_scores_eval's."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import check_format, read_versioned_json, replacing, write_json, write_text
from glmt_lobes.core.types import Clip, ClipScores, DecodeSettings, Event, FrameGrid
from glmt_lobes.data.names import split_suffix
from glmt_lobes.decoding.decode import ScoreSet
from glmt_lobes.decoding.levels import from_steps, to_steps
from glmt_lobes.decoding.steps import steps_of

FORMAT_VERSION = 2  # In format 1, each clip has one row of clip scores.


def write_scores(path: Path, scores: Sequence[ClipScores]) -> None:
    """Frame scores take 16 bits before compression, which is all that the decoder reads of them."""
    with replacing(path) as partial:
        np.savez_compressed(
            partial,
            format_version=FORMAT_VERSION,
            labels=scores[0].labels,
            grid=[scores[0].grid.hop, scores[0].grid.sample_rate],
            durations=[item.duration for item in scores],
            lengths=[len(item.frames) for item in scores],
            frames=np.concatenate([to_steps(item.frames) for item in scores]).T.copy(),
            clip=np.vstack([item.clip for item in scores], dtype=np.float32),
            is_long=[item.clip.ndim == 2 for item in scores],
        )


def read_scores(path: Path) -> list[ClipScores]:
    try:
        with path.open("rb") as file, np.load(file) as saved:
            check_format(path, int(saved["format_version"]), FORMAT_VERSION)
            labels, grid = tuple(saved["labels"].tolist()), FrameGrid(*saved["grid"].tolist())
            frames = np.split(from_steps(saved["frames"]).T, np.cumsum(saved["lengths"])[:-1])
            is_long = saved["is_long"] if "is_long" in saved else np.zeros(len(frames), bool)
            rows = np.split(saved["clip"], np.cumsum(np.where(is_long, saved["lengths"], 1))[:-1])
            gates = [part if long else part[0] for part, long in zip(rows, is_long, strict=True)]
            clips = zip(frames, gates, saved["durations"].tolist(), strict=True)
            return [ClipScores(frames, clip, labels, grid, duration) for frames, clip, duration in clips]
    except FileNotFoundError:
        raise GlmtError(f"{path} is missing") from None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise GlmtError(f"{path} is damaged: it is not a file of scores") from None


def write_clips(path: Path, clips: Sequence[Clip], listed: int) -> None:
    entries = [
        {
            "name": clip.name,
            "audio": str(clip.audio.absolute()),
            "digest": clip.digest,
            "start": clip.start,
            "duration": clip.duration,
            "channel": clip.channel,
            "tags": sorted(clip.tags or ()),
            "events": None if clip.events is None else [[e.label, e.onset, e.offset] for e in clip.events],
        }
        for clip in clips
    ]
    write_json(path, {"format_version": FORMAT_VERSION, "listed": listed, "clips": entries})


def read_clips(path: Path) -> tuple[tuple[Clip, ...], int]:
    """The clips that were scored, and the size of the whole set."""
    content = read_versioned_json(path, FORMAT_VERSION)
    try:
        clips = tuple(
            Clip(
                *(entry["name"], Path(entry["audio"]), entry["digest"], entry["start"], entry["duration"]),
                tags=frozenset(entry["tags"]),
                events=None if entry["events"] is None else tuple(Event(*row) for row in entry["events"]),
                channel=entry.get("channel"),
            )
            for entry in content["clips"]
        )
        return clips, content["listed"]
    except (KeyError, TypeError):
        raise GlmtError(f"{path} is damaged: it is not a list of clips") from None


def _tsv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_predictions(path: Path, names: Sequence[str], events: Sequence[Sequence[Event]]) -> None:
    """DCASE Task 4's submission format."""
    rows = [
        (name, f"{event.onset:.3f}", f"{event.offset:.3f}", event.label)
        for name, found in zip(names, events, strict=True)
        for event in found
    ]
    write_text(path, _tsv([("filename", "onset", "offset", "event_label"), *rows]))


def write_sed_scores(folder: Path, clips: Sequence[Clip], scores: ScoreSet, settings: DecodeSettings) -> None:
    """sed_scores_eval's format: for each clip, a table of the curves that PSDS thresholds."""
    labels = scores.labels
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("*.tsv"):
        stale.unlink()
    header = _tsv([("onset", "offset", *labels)])
    row_format = "%.3f\t%.3f" + "\t%.5g" * len(labels) + "\n"
    stems = [split_suffix(clip.name)[0] for clip in clips]
    uses = Counter(stems)
    for clip, stem, (times, values) in zip(
        clips, stems, steps_of(scores, [clip.duration for clip in clips], settings), strict=True
    ):
        rows = np.column_stack([times[:-1], times[1:], values])
        name = re.sub(r"[/\\%]", lambda mark: f"%{ord(mark[0]):02X}", stem if uses[stem] == 1 else clip.name)
        text = header + (row_format * len(rows)) % tuple(rows.ravel().tolist())
        (folder / f"{name}.tsv").write_text(text, encoding="utf-8")
