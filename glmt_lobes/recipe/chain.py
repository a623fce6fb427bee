"""From a command line to the stages that it trains, one after another."""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.recipe.command_line import read_settings, split_overrides
from glmt_lobes.recipe.dry_run import check_settings
from glmt_lobes.recipe.settings import HPARAMS, STAGES, Settings
from glmt_lobes.recipe.steps import output_folder, train


def plan(target: str, arguments: Sequence[str]) -> list[Settings]:
    """`target` is a stage's name, `all`, or a YAML file."""
    overrides = split_overrides(arguments)
    if target == "all":
        paths = [HPARAMS / f"{stage}.yaml" for stage in STAGES]
    else:
        paths = [HPARAMS / f"{target}.yaml" if target in STAGES else Path(target)]
        if not paths[0].is_file():
            raise GlmtError(f"{target} is neither a YAML file nor one of {', '.join(STAGES)}, all")
    stages = read_settings(paths, overrides)
    for settings in stages:
        if not settings.tree["output_folder"] and "debug" in overrides:
            settings.set("output_folder", str(Path("results", "debug", settings.stage)))
        elif settings.tree["output_folder"] and target == "all":
            settings.set("output_folder", str(output_folder(settings) / settings.stage))
    if target == "all":
        gl, mt, baseline = stages
        if (
            overrides.keys().isdisjoint({"pretrained_ps", "mt.pretrained_ps"})
            or mt.tree["pretrained_ps"] is True
        ):
            mt.set("pretrained_ps", str(output_folder(gl)))
        if "pretrained_front_end" in overrides:
            # It reaches step 2 through step 1, and the baseline's front end is of another kind.
            mt.set("pretrained_front_end", None)
            baseline.set("pretrained_front_end", None)
    return stages


def train_all(stages: Sequence[Settings]) -> list[Path]:
    for settings in stages[1:]:  # A mistake in a later stage must not wait for the first to end.
        check_settings(settings)
    return [train(settings) for settings in stages]
