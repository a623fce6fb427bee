"""From SpeechBrain's `--name value` overrides to the settings of some stages.

SpeechBrain's parser takes abbreviations, turns `=` in a value into a space, and reads a bare flag as None.
"""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.options import option
from glmt_lobes.core.yaml_trees import SHIPPED, parse
from glmt_lobes.recipe.settings import Settings

#: What SpeechBrain's `--debug` stands for: two steps in each of two epochs.
_DEBUG = {"number_of_epochs": "2", "max_steps_per_epoch": "2"}
#: Settings that name a model whose training recordings must stay out of this run's test sets.
_EARLIER_MODELS = ("start_from", "pretrained_front_end", "pseudo_labels_from")


def plan(targets: Sequence[str], arguments: Sequence[str]) -> list[Settings]:
    """A stage for each name or YAML file. An override reaches each that has it, `--STAGE.lr` just one."""
    overrides = _split_overrides(arguments)
    if (presets := overrides.pop("preset", "")) is None:
        raise GlmtError("--preset needs a value")
    stages = []
    for target in targets:
        if not (path := SHIPPED.get(target, Path(target))).is_file():
            raise GlmtError(f"{target} is neither a YAML file nor one of {', '.join(SHIPPED)}, all")
        stages.append(Settings(path, [name.strip() for name in presets.split(",") if name.strip()]))
    if debugging := "debug" in overrides:
        if overrides.pop("debug") is not None:
            raise GlmtError("--debug takes no value")
        overrides = {**_DEBUG, **overrides}
    for name, text in sorted(overrides.items(), key=lambda item: "." in item[0]):
        prefix, _, key = name.rpartition(".")
        named = [settings for settings in stages if prefix in ("", settings.stage)]
        if not named and prefix in SHIPPED:
            raise GlmtError(f"--{name} is for the stage {prefix}, which this command does not train")
        if not named:
            raise GlmtError(
                f"--{name} is not a setting; for a mapping's entry, write --{prefix} '{{{key}: ...}}'"
            )
        for settings in [settings for settings in named if key in settings] or named:
            _apply(settings, key, text)

    folders: dict[str, str] = {}
    for settings in stages:
        if debugging:
            settings.set("system", f"{settings['system']},debug")
        given = settings["output_folder"]
        folder = (
            Path(str(given)) if given else Path("results", "debug" if debugging else str(settings["seed"]))
        )
        if (given and len(stages) > 1) or (debugging and not given):
            settings.set("output_folder", str(folder / settings.stage))
        if settings["step_1"] and settings["step_1"]["stage"] in folders:
            is_left_open = overrides.keys().isdisjoint({"pretrained_ps", f"{settings.stage}.pretrained_ps"})
            if is_left_open or settings["pretrained_ps"] is True:
                settings.set("pretrained_ps", folders[settings["step_1"]["stage"]])
        if settings.get("guide_weight") == "auto":
            settings.set("guide_weight", 1.0 if settings["pretrained_ps"] else 0.0)
        earlier = next(filter(None, map(settings.get, _EARLIER_MODELS)), None)
        if earlier and not settings["split_from"]:
            settings.set("split_from", str(earlier))
        if folders and "pretrained_front_end" in overrides:
            # It reaches step 2 through step 1, and other stages have front ends of other kinds.
            settings.set("pretrained_front_end", None)
        folders[settings.stage] = str(folder / settings.stage)
    return stages


def _split_overrides(arguments: Sequence[str]) -> dict[str, str | None]:
    """Names and their values as typed; None for a bare flag. Presets add up; otherwise the last one wins."""
    overrides: dict[str, str | None] = {}
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("--"):
            raise GlmtError(f"expected --name before {argument!r}; quote a value that holds spaces")
        name, equals, typed = argument[2:].partition("=")
        value = typed if equals else None
        if not equals and remaining and not remaining[0].startswith("--"):
            value = remaining.pop(0)
        if value == "":
            raise GlmtError(f"--{name} has an empty value")
        name = name.replace("-", "_")
        if name == "preset" and value and overrides.get(name):
            value = f"{overrides[name]},{value}"
        overrides[name] = value
    return overrides


def _apply(settings: Settings, key: str, text: str | None) -> None:
    if key == "pretrained_ps" and (text or "true").lower() in ("true", "false"):
        settings.set(key, (text or "true").lower() == "true")
    elif text is not None:
        # As YAML, a folder called 001 would be a number.
        as_typed = option(key).allowed is str and not text.startswith("!ref ")
        settings.set(key, text if as_typed else parse(text, f"--{key}"))
    elif key not in settings or settings.is_flag(key):
        settings.set(key, True)
    else:
        raise GlmtError(f"--{key} needs a value")
