"""What `glmt check` does."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hyperpyyaml import resolve_references

from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.types import Clip
from glmt_lobes.core.yaml_trees import SHIPPED, parse, read_tree
from glmt_lobes.data.findings import Finding
from glmt_lobes.data.hearing import check_hearing
from glmt_lobes.data.summary import summarize
from glmt_lobes.data.survey import CORPUS_SETTINGS, survey_corpus

ITEMS_SHOWN = 10


@dataclass(frozen=True)
class CorpusCheck:
    recordings: dict[str, list[Clip]]  #: The usable ones of each subset.
    notes: list[Finding]  #: Training goes on.
    faults: list[Finding]  #: Training stops.
    summary: str
    hears_all: bool  #: Whether `glmt train`'s features reach every class.

    @property
    def is_ready(self) -> bool:
        return not self.faults

    def text(self, most: int | None = ITEMS_SHOWN) -> str:
        lines, most = [self.summary], most or sys.maxsize
        for title, findings in (
            ("Notes (training goes on):", self.notes),
            ("Faults (training stops):", self.faults),
        ):
            lines += ["", title] if findings else []
            for finding in findings:
                lines += [f"- {finding.text}", *(f"    {item}" for item in finding.items[:most])]
                if len(finding.items) > most:
                    lines.append(f"    and {len(finding.items) - most:,} more (--all lists them)")
        if self.is_ready:
            lines += [
                "",
                "The corpus is ready to train on."
                if self.hears_all
                else "Use `glmt fit`: other settings miss sounds.",
            ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.text()


def check(
    data_folder: str | Path | None = None, *, hparams: str | Path | None = None, **settings: Any
) -> CorpusCheck:
    """Find what is wrong with a corpus, as training would.

    Arguments
    ---------
    data_folder : path
        DESED, or a corpus of your own.
    hparams : path, optional
        A YAML file to take the corpus's settings from. Nothing that it names is built.
    **settings
        The settings of the data, such as `subsets` and `missing_labels`.

    Example
    -------
    >>> check("DATA").is_ready  # doctest: +SKIP
    True
    """
    if unknown := settings.keys() - set(CORPUS_SETTINGS):
        raise GlmtError(f"check has no setting {min(unknown)}; it has {', '.join(CORPUS_SETTINGS)}")
    merged, folder = read_tree(SHIPPED["gl"]), {"data_folder": str(data_folder)} if data_folder else {}
    if hparams:
        with reporting(f"cannot read {hparams}"), Path(hparams).open(encoding="utf-8-sig") as file:
            merged.update(
                parse(resolve_references(file, folder or None, overrides_must_match=False), hparams)
            )
    survey = survey_corpus({**merged, **folder, **settings})
    hears_all = check_hearing(survey.subsets, merged, survey.findings, may_stop=bool(hparams))
    recordings = {name: subset.recordings for name, subset in survey.subsets.items()}
    return CorpusCheck(
        recordings, survey.findings.notes, survey.findings.faults, summarize(survey.subsets), hears_all
    )
