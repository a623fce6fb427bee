"""Hide most of a corpus's labels, and reveal them in rounds: by `glmt suggest`, or at random.

python -m benchmarks.loop OUTPUT ../shared/field/cough --start 20 --minutes 2 --rounds 2

Random choice gets twice as many rounds. The last round of suggestions is also fitted with `--start_from`.
A finished fit is kept, so the same command continues.
"""

import argparse
import json
import shutil
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from tabulate import tabulate

import glmt_lobes
from benchmarks.field import spread
from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.core.types import Clip
from glmt_lobes.runs.results import Run


def write_track(path: Path, clip: Clip, start: float, end: float) -> None:
    """The publisher's labels stand in for the user's corrections."""
    inside = (event for event in clip.events if event.offset > start and event.onset < end)
    rows = (
        (max(event.onset, start) - start, min(event.offset, end) - start, event.label) for event in inside
    )
    path.write_text("".join(f"{onset:.3f}\t{offset:.3f}\t{label}\n" for onset, offset, label in rows))


def reveal(clips: list[Clip], corpus: Path) -> None:
    (corpus / "strong").mkdir(parents=True, exist_ok=True)
    for clip in clips:
        shutil.copyfile(clip.audio, corpus / "strong" / clip.name)
        write_track((corpus / "strong" / clip.name).with_suffix(".txt"), clip, 0, clip.duration)


class Trial:
    def __init__(self, data: Path, folder: Path, seed: int, steps: int | None) -> None:
        self.data, self.folder, self.seed, self.steps = data.absolute(), folder, seed, steps
        clips = glmt_lobes.check(data).recordings["strong"]
        self.clips = [clips[row] for row in np.random.default_rng(seed).permutation(len(clips))]

    def fit(self, name: str, corpus: Path, **settings: object) -> Path:
        run = self.folder / name
        if not (run / "figures.json").exists():
            shutil.rmtree(run, ignore_errors=True)
            tests = {
                split: {"audio": self.data / split, "labels": self.data / f"{split}.tsv"}
                for split in ("validation", "eval")
            }
            start = time.process_time()
            glmt_lobes.fit(corpus, output_folder=run, subsets=tests, seed=self.seed, device="cpu", **settings)
            (run / "figures.json").write_text(json.dumps({"minutes": (time.process_time() - start) / 60}))
        return run

    def run(self, start: int, minutes: float, rounds: int) -> None:
        known, hidden = self.clips[:start], self.clips[start:]
        corpora = {way: self.folder / f"{way} corpus" for way in ("suggested", "random")}
        for corpus in corpora.values():
            shutil.rmtree(corpus, ignore_errors=True)
            reveal(known, corpus)
        corpus, by_path = corpora["suggested"], {clip.audio: clip for clip in hidden}
        model = self.fit("start 0", corpus, steps_per_epoch=self.steps)
        for number in range(1, rounds + 1):
            options = {"minutes": minutes, "output_folder": self.folder / "excerpts", "data_folder": corpus}
            for excerpt in glmt_lobes.suggest(model, list(by_path), **options, device="cpu"):
                write_track(excerpt.track, by_path[excerpt.recording], excerpt.start, excerpt.end)
                for path in (excerpt.audio, excerpt.track):
                    shutil.move(path, corpus / "strong")
            if number == rounds:
                steps = self.steps and round(0.4 * self.steps)
                self.fit(f"continued {number * minutes:g}", corpus, start_from=model, steps_per_epoch=steps)
            model = self.fit(f"suggested {number * minutes:g}", corpus, steps_per_epoch=self.steps)
        ends = np.cumsum([clip.duration for clip in hidden]) / 60
        for added in sorted(
            {times * number * minutes for times in (1, 2) for number in range(1, rounds + 1)}
        ):
            reveal(hidden[: np.searchsorted(ends, added, side="right")], corpora["random"])
            self.fit(f"random {added:g}", corpora["random"], steps_per_epoch=self.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--start", type=int, required=True, help="recordings that are labelled at first")
    parser.add_argument("--minutes", type=float, required=True, help="added in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--steps_per_epoch", type=int, help="the same for every fit (default: fit's own choice)"
    )
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    folder = options.output / options.data.name
    for seed in options.seeds:
        Trial(options.data, folder / str(seed), seed, options.steps_per_epoch).run(
            options.start, options.minutes, options.rounds
        )
    found = defaultdict(list)
    for path in folder.glob("*/*/figures.json"):
        way, minutes = path.parent.name.split()
        results = Run(path.parent).results
        # With two clips of a class, validation's own tuned figure would be far too high.
        held_out = max(results["tuning"][key] for key in ("held_out", "untuned"))
        figures = {"validation": held_out, "eval": results["eval"]["iou_f1"]}
        found[float(minutes), way].append(json.loads(path.read_text()) | figures)
    rows = [
        [
            minutes,
            way,
            len(runs),
            *(spread([run[split] for run in runs]) for split in ("validation", "eval")),
            f"{fmean(run['minutes'] for run in runs):.1f}",
        ]
        for (minutes, way), runs in sorted(found.items())
    ]
    print(
        tabulate(
            rows,
            ["Minutes added", "Way", "Seeds", "IoU F1, validation", "IoU F1, eval", "CPU minutes"],
            "github",
        )
    )


if __name__ == "__main__":
    main()
