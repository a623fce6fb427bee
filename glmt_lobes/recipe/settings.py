"""A stage's settings: its YAML file, then presets, then the command line.

They are merged before any `!ref` is resolved, so an override reaches every module that uses it.
"""

import difflib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml, resolve_references
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.options import check_value, option
from glmt_lobes.core.yaml_trees import (
    HPARAMS,
    SHIPPED,
    dump,
    flattened,
    parse,
    read_tree,
    tag_of,
    without_comments,
)
from glmt_lobes.runs.migrations import upgrade_hyperparams

#: Mappings from which an entry is taken out by setting it to null.
_NAMED_ENTRIES = ("modules", "losses", "detectors")


class Settings:
    """`settings[name]` is a resolved value. An object is its tag and arguments: `build` makes it."""

    def __init__(self, path: Path, presets: Sequence[str] = ()) -> None:
        self.source, self._tree = path, read_tree(path)
        self.changed: set[str] = set()  #: By presets and options.
        upgrade_hyperparams(self._tree)
        self.stage = str(self._tree.get("stage"))
        self.based_on = str(self._tree.get("based_on", self.stage))
        if self.based_on not in SHIPPED:
            raise GlmtError(f"{path} needs a `stage` or a `based_on` of {', '.join(SHIPPED)}; see {HPARAMS}")
        self._defaults = read_tree(SHIPPED[self.based_on])
        place = 0  # Objects are built in order, and that decides their random weights.
        for key, value in read_tree(SHIPPED[self.based_on]).items():
            if key not in self._tree:
                self._tree.insert(place, key, value)
            place = max(place, list(self._tree).index(key) + 1)
        names = [Path(preset).stem for preset in presets]
        applied = [name for name, preset in zip(names, presets, strict=True) if self._apply(preset, names)]
        if applied:
            self.set("system", ",".join(applied if self["system"] == "paper" else [self["system"], *applied]))

    def _apply(self, preset: str, order: list[str]) -> bool:
        """Returns whether the preset changes this stage. `order` has the names of all that are applied."""
        shipped = {path.stem: path for path in sorted((HPARAMS / "presets").glob("*.yaml"))}
        path = shipped.get(preset, Path(preset))
        if not path.is_file():
            raise GlmtError(f"there is no preset {preset!r}; give a YAML file or one of {', '.join(shipped)}")
        parts = [read_tree(path)]
        for other, sections in dict(parts[0].pop("after", {})).items():
            if other in order[order.index(path.stem) :]:
                raise GlmtError(f"{other} goes before {path.stem}, as in --preset {other},{path.stem}")
            if other in order:
                parts.append(sections)
        known, changes = dict.fromkeys(["common", *SHIPPED, self.stage]), []
        for sections in parts:
            for section, overrides in sections.items():
                if section not in known or not isinstance(overrides, dict):
                    raise GlmtError(f"{path}: {section} is not a section; they are {', '.join(known)}, after")
            for section in dict.fromkeys(["common", self.based_on, self.stage]):
                changes += sections.get(section, {}).items()
        for key, value in changes:
            self.set(key, value)
        return bool(changes)

    def __contains__(self, key: str) -> bool:
        return key in self._tree

    def is_flag(self, key: str) -> bool:
        return isinstance(self._tree[key], bool)

    def set(self, key: str, value: Any) -> None:
        """A mapping with no tag changes the earlier mapping's entries, or the earlier object's arguments."""
        names = [name for name in self._tree if name not in ("based_on", "n_classes")]
        if key not in names:
            close = difflib.get_close_matches(key, names, 1, 0.5)
            hint = f"did you mean {close[0]}?" if close else f"they are listed in {self.source}"
            raise GlmtError(f"{self.stage} has no setting {key}; {hint}")
        if tag_of(value) == "!ref" and f"<{key}>" in value.value:
            with reporting(f"cannot work out {key} as {value.value}, from {self[key]}"):
                value = load_hyperpyyaml(f"{key}: {self[key]}\n_result: !ref {value.value}")["_result"]
        elif option(key).allowed is str and isinstance(value, str):
            value = DoubleQuotedScalarString(value)
        if isinstance(self._tree[key], dict) and _is_plain_mapping(value):
            for name in value.keys() - self._tree[key].keys():
                if key in _NAMED_ENTRIES and value[name] is None:
                    raise GlmtError(f"{key} has no {name} to take out; it has {', '.join(self._tree[key])}")
            _update(self._tree[key], value)
        else:
            self._tree[key] = value
        self.changed.add(key)
        vars(self).pop("_resolved", None)

    @cached_property
    def _resolved(self) -> CommentedMap:
        with reporting(f"cannot resolve {self.source} and its overrides"):
            resolved: CommentedMap = parse(resolve_references(self.text()), self.source)
        return resolved

    def __getitem__(self, key: str) -> Any:
        return self._resolved[key]

    def get(self, key: str) -> Any:
        return self._resolved.get(key)

    @property
    def output_folder(self) -> Path:
        return Path(str(self["output_folder"] or Path("results", str(self["seed"]), self.stage))).expanduser()

    def text(self) -> str:
        """A whole YAML file that repeats the run."""
        return dump(self._tree)

    def flat(self) -> dict[str, Any]:
        """Dotted names and values as written, to record."""
        return dict(flattened(self._tree))

    def build(self, n_classes: int) -> dict[str, Any]:
        """The settings with every object built."""
        self._tree["n_classes"] = n_classes
        vars(self).pop("_resolved", None)
        values = dict(flattened(self._resolved))
        for key, default in self._defaults.items():
            if not (tag_of(self[key]) or tag_of(default)):
                check_value(key, self[key], default)
        for key, default in flattened(self._defaults):
            if isinstance(default, bool) and key in values:  # As text, `no` would count as true.
                check_value(key, values[key], default)
        with reporting(f"cannot build {self.stage} from {self.source} and its overrides"):
            hparams: dict[str, Any] = load_hyperpyyaml(self.text())
        for key in _NAMED_ENTRIES:
            hparams[key] = {name: entry for name, entry in hparams[key].items() if entry is not None}
        return hparams

    def architecture(self, network: str, detector: Mapping[str, Any]) -> str:
        """The YAML of a model folder, for an entry of `detectors` that is built as `network` is."""
        root = parse("model: !new:glmt_lobes.Detector\n  features:", "the architecture")
        parts = self["modules"]
        root["model"].update(
            features=self["compute_features"], normalizer=parts["normalizer"], network=parts[network]
        )
        root = without_comments(root)
        if detector.get("without_frame_scorer"):
            del root["model"]["network"]["frame_scorer"], root["model"]["network"]["instance_pooling"]
        return dump(root)


def _is_plain_mapping(node: Any) -> bool:
    return isinstance(node, dict) and not tag_of(node)


def _update(mapping: CommentedMap, changes: Mapping[str, Any]) -> None:
    mapping.fa.set_block_style()
    for name, value in changes.items():
        if isinstance(mapping.get(name), dict) and tag_of(mapping[name]) and _is_plain_mapping(value):
            _update(mapping[name], value)
        else:
            mapping[name] = value
