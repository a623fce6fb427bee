"""`glmt detect`'s work: each recording from audio to its outputs."""

import argparse
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Any

import numpy as np

from glmt_lobes.cli.detect.clock import Periods
from glmt_lobes.cli.detect.destinations import Job, open_table
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.text import printable
from glmt_lobes.core.types import DecodeSettings, Event
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.data.formats.dcase import ALL_RECORDINGS
from glmt_lobes.data.recordings import Recording
from glmt_lobes.inference.events import by_onset, decode_pieces, streaming
from glmt_lobes.inference.many import Source, detect_each
from glmt_lobes.inference.windows import WindowScorer
from glmt_lobes.reporting.event_tables import TableWriter, Totals

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 10.0


@dataclass
class Batch:
    scorer: WindowScorer
    settings: DecodeSettings
    labels: Sequence[str]  #: The classes to report.
    options: argparse.Namespace
    starts: Mapping[str, datetime]  #: Each recording's, if they have a clock time.
    #: Gives standard input's samples at a rate.
    live_audio: Callable[[int], Iterator[np.ndarray]]

    def __post_init__(self) -> None:
        self._job_count = self._finished = self._failed = 0
        self._last_report = time.monotonic()
        self._seconds: dict[str, float] = {}

    def run(self, jobs: Sequence[Job]) -> int:
        """Do every job that can be done, and return how many could not."""
        self._job_count = len(jobs)
        results = zip(jobs, self._results(jobs), strict=True)
        # Each recording's own file is whole before the next one is waited for.
        for _ in jobs if self.options.output_folder else [None]:
            self._fill_table(islice(results, 1 if self.options.output_folder else None))
        log.info("Recordings done: %d of %d", len(jobs) - self._failed, len(jobs))
        return self._failed

    def _fill_table(self, results: Iterable[tuple[Job, Iterable[Event] | GlmtError]]) -> None:
        options, overall, count = self.options, Totals(self.labels), 0
        writer, periods = None, Periods(options.by, self.labels) if options.by else None
        with ExitStack() as stack:
            for job, result in results:
                self._finished, count = self._finished + 1, count + 1
                if isinstance(result, GlmtError):
                    log.error("glmt: %s", printable(str(result)))
                    self._failed += 1
                    continue
                # Opened this late so that a run with no result replaces no earlier one.
                writer = writer or TableWriter(
                    stack.enter_context(open_table(job.table, options.live)),
                    options.format,
                    confidence=options.confidence,
                    summary=options.summary,
                    top_frequency=self.scorer.grid.sample_rate / 2,
                    is_live=options.live,
                    with_clock=bool(self.starts),
                    header=periods.header if periods else None,
                )
                events = (event for event in result if event.label in self.labels)
                name = job.recording.name
                if periods:
                    periods.add(self.starts[name], self._seconds[name], events)
                elif options.summary:
                    totals = Totals(self.labels)
                    for event in events:
                        totals.add([event])
                        overall.add([event])
                    writer.write_totals(name, totals)
                else:
                    writer.write_events(name, events, self.starts.get(name))
            if writer and periods:
                writer.write_rows(periods.rows())
                if options.plot:
                    periods.plot(options.plot)
            elif writer and options.summary and count > 1:
                writer.write_totals(ALL_RECORDINGS, overall)

    def _results(self, jobs: Sequence[Job]) -> Iterator[Iterable[Event] | GlmtError]:
        """A file is read to its end first, so that a damaged one leaves no partial result."""
        if not (self.options.live or self.options.timeline or self.options.delay):
            sources = (Source.of_file(job.recording.path or "", self._blocks(job.recording)) for job in jobs)
            yield from detect_each(self.scorer, sources, self.settings)
            return
        scorer: Any = self.scorer
        settings = self.settings
        if self.options.live or self.options.delay:
            scorer, settings, delay = streaming(scorer, settings, self.options.delay)
        if self.options.live:
            log.info("Listening. An event is printed at most %.1f s after it ends.", delay)
        for job in jobs:
            try:
                blocks = self._blocks(job.recording)
                if (first := next(blocks, None)) is None:
                    raise GlmtError(f"{job.recording.path or 'standard input'} holds no audio")
                events = self._detect(scorer, settings, chain([first], blocks), job)
                yield events if self.options.live else by_onset(events, self.scorer.labels)
            except GlmtError as error:
                yield error

    def _detect(
        self, scorer: Any, settings: DecodeSettings, blocks: Iterable[np.ndarray], job: Job
    ) -> Iterator[Event]:
        name = str(job.recording.path or "standard input")
        if not job.timeline:
            yield from decode_pieces(scorer.pieces(blocks, name), settings)
            return
        from glmt_lobes.cli.detect.timeline import Timeline  # Matplotlib would slow every start.

        timeline, shown = Timeline(self.scorer.grid.sample_rate, job.timeline, not self.options.no_audio), []
        for event in decode_pieces(timeline.watch(scorer.pieces(timeline.listen(blocks), name)), settings):
            shown += [event] if event.label in self.labels else []
            yield event
        timeline.save(job.recording.name, self.labels, by_onset(shown, self.labels))

    def _blocks(self, recording: Recording) -> Iterator[np.ndarray]:
        rate = self.scorer.grid.sample_rate
        if recording.path is None:
            return self.live_audio(rate)
        return self._reporting(stream_audio(recording.path, rate, channel=self.options.channel), recording)

    def _reporting(self, blocks: Iterable[np.ndarray], recording: Recording) -> Iterator[np.ndarray]:
        heard = 0
        for block in blocks:
            if time.monotonic() - self._last_report > _PROGRESS_SECONDS:
                self._last_report = time.monotonic()
                place = timedelta(seconds=heard // self.scorer.grid.sample_rate)
                log.info(
                    "%d of %d done; %s at %s",
                    self._finished,
                    self._job_count,
                    printable(recording.name),
                    place,
                )
            heard += len(block)
            yield block
        self._seconds[recording.name] = heard / self.scorer.grid.sample_rate
