"""`glmt detect`'s work: each recording from audio to its outputs."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, groupby

import numpy as np

from glmt_lobes.cli.detect.destinations import Job, open_table
from glmt_lobes.cli.detect.formats import TableWriter, Totals
from glmt_lobes.cli.detect.recordings import Recording
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import DecodeSettings, Event
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.data.formats.dcase import ALL_RECORDINGS
from glmt_lobes.inference.events import by_onset, decode_pieces, stream_delay
from glmt_lobes.inference.windows import WindowScorer

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10.0


@dataclass
class Batch:
    scorer: WindowScorer
    settings: DecodeSettings
    labels: Sequence[str]  #: The classes to report.
    kind: str
    confidence: bool
    summary: bool
    channel: int | None
    #: Gives standard input's samples at a rate.
    live_audio: Callable[[int], Iterator[np.ndarray]]

    def __post_init__(self) -> None:
        self._job_count = self._started = self._failed = 0
        self._last_report = time.monotonic()

    def run(self, jobs: Sequence[Job]) -> int:
        """Do every job that can be done, and return how many could not."""
        self._job_count = len(jobs)
        for _, same_table in groupby(jobs, key=lambda job: job.table):
            self._fill_table(list(same_table))
        log.info("Recordings done: %d of %d", len(jobs) - self._failed, len(jobs))
        return self._failed

    def _fill_table(self, jobs: Sequence[Job]) -> None:
        overall = Totals(self.labels)
        writer = None
        with ExitStack() as stack:
            for job in jobs:
                self._started += 1
                live = job.recording.path is None
                try:
                    events = self._events(job)
                except GlmtError as error:
                    log.error("glmt: %s", printable(str(error)))
                    self._failed += 1
                    continue
                # Opened this late so that a run with no result replaces no earlier one.
                writer = writer or TableWriter(
                    stack.enter_context(open_table(job.table, live)),
                    self.kind,
                    confidence=self.confidence,
                    summary=self.summary,
                    top_frequency=self.scorer.grid.sample_rate / 2,
                )
                if self.summary:
                    totals = Totals(self.labels)
                    for event in events:
                        totals.add([event])
                        overall.add([event])
                    writer.write_totals(job.recording.name, totals)
                else:
                    writer.write_events(job.recording.name, events)
            if writer and self.summary and len(jobs) > 1:
                writer.write_totals(ALL_RECORDINGS, overall)

    def _events(self, job: Job) -> Iterable[Event]:
        """A file is read to its end first, so that a damaged one leaves no partial result."""
        rate = self.scorer.grid.sample_rate
        if job.recording.path:
            blocks = self._reporting(
                stream_audio(job.recording.path, rate, channel=self.channel), job.recording
            )
            return by_onset(self._detect(blocks, job), self.labels)
        delay = stream_delay(self.scorer, self.settings)
        log.info("Listening. An event is printed at most %.1f s after it ends.", delay)
        blocks = self.live_audio(rate)
        if (first := next(blocks, None)) is None:
            raise GlmtError("standard input holds no audio")
        return self._detect(chain([first], blocks), job)

    def _detect(self, blocks: Iterable[np.ndarray], job: Job) -> Iterator[Event]:
        shown = []
        if job.timeline:
            from glmt_lobes.cli.detect.timeline import Timeline  # Matplotlib would slow every start.

            timeline = Timeline(self.scorer.grid.sample_rate)
            blocks = timeline.listen(blocks)
        pieces = self.scorer.pieces(blocks, str(job.recording.path or "standard input"))
        for event in decode_pieces(pieces, self.settings):
            if event.label in self.labels:
                if job.timeline:
                    shown.append(event)
                yield event
        if job.timeline:
            timeline.save(job.timeline, job.recording.name, self.labels, by_onset(shown, self.labels))

    def _reporting(self, blocks: Iterable[np.ndarray], recording: Recording) -> Iterator[np.ndarray]:
        heard = 0
        for block in blocks:
            if time.monotonic() - self._last_report > _PROGRESS_SECONDS:
                self._last_report = time.monotonic()
                place = timedelta(seconds=heard // self.scorer.grid.sample_rate)
                log.info(
                    "%d of %d: %s at %s", self._started, self._job_count, printable(recording.name), place
                )
            heard += len(block)
            yield block
