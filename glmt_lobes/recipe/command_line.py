"""SpeechBrain's `--name value` overrides, read without its traps.

SpeechBrain's parser takes abbreviations, turns `=` in a value into a space, and reads a bare flag as None.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.recipe.settings import STAGES, Settings

#: What SpeechBrain's `--debug` stands for: two steps in each of two epochs.
_DEBUG = {"number_of_epochs": "2", "max_steps_per_epoch": "2"}


def split_overrides(arguments: Sequence[str]) -> dict[str, str | None]:
    """Names and their values as typed; None for a bare flag. Presets add up; otherwise the last one wins."""
    overrides: dict[str, str | None] = {}
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("--"):
            raise GlmtError(f"expected --name before {argument!r}; quote a value that holds spaces")
        name, equals, typed = argument[2:].partition("=")
        value = (
            typed if equals else remaining.pop(0) if remaining and not remaining[0].startswith("--") else None
        )
        if value == "":
            raise GlmtError(f"--{name} has an empty value")
        name = name.replace("-", "_")
        if name == "preset" and value and overrides.get(name):
            value = f"{overrides[name]},{value}"
        overrides[name] = value
    return overrides


def read_settings(paths: Sequence[Path], overrides: Mapping[str, str | None]) -> list[Settings]:
    """One stage per YAML file. An override reaches each stage that has it; `--mt.lr` only that one."""
    overrides = dict(overrides)
    presets = overrides.pop("preset", "")
    if presets is None:
        raise GlmtError("--preset needs a value")
    stages = [
        Settings.read(path, [name.strip() for name in presets.split(",") if name.strip()]) for path in paths
    ]
    if debugging := "debug" in overrides:
        if overrides.pop("debug") is not None:
            raise GlmtError("--debug takes no value")
        overrides = {**_DEBUG, **overrides}
    for name, text in sorted(overrides.items(), key=lambda item: "." in item[0]):
        prefix, _, key = name.rpartition(".")
        if prefix and prefix not in STAGES:
            raise GlmtError(
                f"--{name} is not a setting; for an entry of a mapping, write --{prefix} '{{{key}: ...}}'"
            )
        named = [settings for settings in stages if prefix in ("", settings.stage)]
        if not named:
            raise GlmtError(f"--{name} is for the stage {prefix}, which this command does not train")
        for settings in [settings for settings in named if key in settings.tree] or named:
            _apply(settings, key, text)
    if debugging:
        for settings in stages:
            settings.set("system", f"{settings.tree['system']},debug")
    return stages


def _apply(settings: Settings, key: str, text: str | None) -> None:
    if key == "pretrained_ps" and (text or "true").lower() in ("true", "false"):
        settings.set(key, (text or "true").lower() == "true")
    elif text is not None:
        settings.set_text(key, text)
    elif key not in settings.tree or isinstance(settings.tree[key], bool):
        settings.set(key, True)
    else:
        raise GlmtError(f"--{key} needs a value")
