"""The commands behind each cell of `parts.py`'s table. In a row, the step counts even out the CPU time."""

from dataclasses import dataclass
from pathlib import Path

COLUMNS = {
    "alone": "Labels alone",
    "mt": "+ Mean Teacher",
    "gl": "+ Guided Learning",
    "pseudo": "Labels + pseudo-labels",
}
LABELS_ALONE = [
    "--brain=!name:glmt_lobes.EventBrain",
    "--batch_mix={weak: 8, strong: 8, unlabelled: 0}",
    "--consistency_weight=0",
    "--self_training_weight=0",
]


@dataclass(frozen=True)
class PresetRow:
    """Step 1 has the preset's own length, and `steps` are those in each epoch of step 2."""

    title: str
    preset: str
    steps: dict[str, int]
    corpus, scarce = "household", None

    def commands(self, column: str, data: Path, folder: Path) -> list[list[str]]:
        common = [f"--data_folder={data}", f"--preset={self.preset}"]
        length = [f"--{bound}_steps_per_epoch={self.steps[column]}" for bound in ("min", "max")]
        step_2 = ["train", "mt", *common, *length, "--tune_decoding", f"--output_folder={folder / 'run'}"]
        if column == "gl":
            step_1 = ["train", "gl", *common, f"--output_folder={folder / 'gl'}"]
            return [step_1, [*step_2, f"--pretrained_ps={folder / 'gl'}"]]
        alone = [*LABELS_ALONE, "--detectors={GL-MT-ema: null}"] if column == "alone" else []
        return [[*step_2, *alone]]


@dataclass(frozen=True)
class FitRow:
    """`steps` are those in each epoch of the last run. A run before it has half as many."""

    title: str
    corpus: str
    scarce: tuple[int, str]  #: How many recordings keep their events, and the subset of the others.
    steps: dict[str, int]

    def commands(self, column: str, data: Path, folder: Path) -> list[list[str]]:
        def fit(name: str, steps: int, *options: str) -> list[str]:
            length = [f"--steps_per_epoch={steps}", f"--rounds={2 if column == 'pseudo' else 1}"]
            return ["fit", str(data), *length, *options, f"--output_folder={folder / name}"]

        steps, mean_teacher = self.steps[column], "--brain=!name:glmt_lobes.MeanTeacher"
        if column == "gl":
            step_1 = fit("gl", steps // 2, f"--preset={Path(__file__).with_name('step_1.yaml')}")
            return [step_1, fit("run", steps, mean_teacher, f"--start_from={folder / 'gl'}")]
        return [fit("run", steps, mean_teacher) if column == "mt" else fit("run", steps)]


def _steps(*counts: int) -> dict[str, int]:
    return dict(zip(COLUMNS, counts, strict=False))


#: The last column of a `FitRow` has the steps that `fit` chooses.
ROWS = {
    "small": PresetRow("Household, `small`", "small", _steps(660, 455, 150)),
    "plus": PresetRow("Household, `small,plus`", "small,plus", _steps(290, 230, 150)),
    "tags": FitRow("Household, tags only", "household", (0, "weak"), _steps(400, 270, 168, 375)),
    "birds": FitRow("`birds`, events for a quarter", "birds", (100, "weak"), _steps(255, 182, 114, 295)),
    "cough": FitRow("`cough`, 20 recordings", "cough", (20, "unlabelled"), _steps(200, 147, 82, 120)),
}
