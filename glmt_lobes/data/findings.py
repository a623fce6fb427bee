"""What is wrong with a corpus: what training mends, and what stops it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from glmt_lobes.core.errors import GlmtError


@dataclass(frozen=True)
class Finding:
    text: str
    items: tuple[str, ...] = ()  #: The files, events or classes concerned.

    def line(self, most: int = 3) -> str:
        """The finding on one line, with its first items."""
        more = f" and {len(self.items) - most:,} more" if len(self.items) > most else ""
        return f"{self.text}: {', '.join(self.items[:most])}{more}" if self.items else self.text


@dataclass
class Findings:
    notes: list[Finding] = field(default_factory=list)
    faults: list[Finding] = field(default_factory=list)

    def note(self, subset: str, noun: str, problem: str, items: Iterable[str]) -> None:
        """Record, if there are items, a finding such as "weak: 2 clips skipped, as the audio is empty"."""
        if listed := tuple(items):
            self.notes.append(Finding(f"{subset}: {counted(len(listed), noun)} {problem}", listed))

    def stop(self, text: str) -> None:
        self.faults.append(Finding(text))

    def raise_faults(self) -> None:
        if self.faults:
            others = f" (`glmt check` lists {len(self.faults) - 1} more)" if len(self.faults) > 1 else ""
            raise GlmtError(self.faults[0].text + others)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
