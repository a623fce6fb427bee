"""A stage's settings: its YAML file, then presets, then the command line.

They are merged as text, before any `!ref` is resolved, so an override reaches every module that uses it.
"""

import difflib
import io
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml, resolve_references
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, TaggedScalar
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.recipe.limits import check_value

STAGES = ("gl", "mt", "baseline")
_PACKAGE = Path(__file__).resolve().parents[1]
#: Inside the package in a wheel, and beside it in a checkout.
HPARAMS = next(folder for folder in (_PACKAGE / "hparams", _PACKAGE.parent / "hparams") if folder.is_dir())
#: Settings whose value is taken as typed: as YAML, `001` would be a number and `a: b` a mapping.
_TEXT = (
    "data_folder",
    "output_folder",
    "cache_folder",
    "pretrained_ps",
    "pretrained_front_end",
    "system",
    "outside_data",
    "device",
)
#: Settings that the recipe fills in.
_DERIVED = ("stage", "n_classes")


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def _parse(text: str, source: object) -> Any:
    try:
        return YAML().load(text)
    except YAMLError as error:
        raise GlmtError(f"{source} is not valid YAML: {_one_line(error)}") from None


def _read_mapping(path: Path) -> CommentedMap:
    content = _parse(path.read_text(encoding="utf-8-sig", errors="replace"), path)
    if not isinstance(content, CommentedMap):
        raise GlmtError(f"{path} must hold lines of `name: value`")
    return content


def _dump(tree: Any) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.width = 1 << 20
    yaml.dump(tree, text)
    return text.getvalue()


def _tag(node: Any) -> str:
    return str(node.tag.value or "") if hasattr(node, "tag") else ""


def _from_earlier(key: str, expression: str, earlier: Any) -> Any:
    """A setting that refers to itself means its earlier value, so one preset can scale another's."""
    try:
        return load_hyperpyyaml(f"{key}: {earlier}\n_result: !ref {expression}")["_result"]
    except (ValueError, TypeError, LookupError, ArithmeticError, SyntaxError, YAMLError):
        raise GlmtError(f"cannot work out {key} as {expression}, from {earlier}") from None


def _flattened(node: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, TaggedScalar):
        yield name, f"{_tag(node)} {node.value}"
    elif isinstance(node, dict | list):
        if _tag(node):
            yield name, _tag(node)
        if isinstance(node, list) and all(isinstance(item, int | float | str) for item in node):
            yield name + "[]" * bool(_tag(node)), list(node)
        else:
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield from _flattened(child, f"{name}.{key}" if name else str(key))
    else:
        yield name, str(node) if node in (float("inf"), float("-inf")) else node


@dataclass
class Settings:
    tree: CommentedMap
    source: Path

    @classmethod
    def read(cls, path: Path, presets: Sequence[str] = ()) -> "Settings":
        settings = cls(_read_mapping(path), path)
        if settings.tree.get("stage") not in STAGES:
            raise GlmtError(f"{path} needs a `stage` of {', '.join(STAGES)}; start from a file in {HPARAMS}")
        required = _read_mapping(HPARAMS / f"{settings.stage}.yaml")
        for key in required:
            if key not in settings.tree and not isinstance(required[key], dict):
                raise GlmtError(f"{path} lacks the setting {key}; see {HPARAMS / settings.stage}.yaml")
        if "small" in presets and {"plus", "pretrained"} & set(presets[: presets.index("small")]):
            raise GlmtError("small goes before plus and pretrained, as in --preset small,plus")
        applied = [Path(preset).stem for preset in presets if settings._apply_preset(preset)]
        if applied:
            earlier = [] if settings.tree["system"] == "paper" else [settings.tree["system"]]
            settings.set("system", ",".join([*earlier, *applied]))
        return settings

    @property
    def stage(self) -> str:
        return str(self.tree["stage"])

    def _apply_preset(self, name: str) -> bool:
        """Returns whether the preset changes this stage."""
        shipped = {path.stem: path for path in sorted((HPARAMS / "presets").glob("*.yaml"))}
        path = shipped.get(name, Path(name))
        if not path.is_file():
            raise GlmtError(f"there is no preset {name!r}; give a YAML file or one of {', '.join(shipped)}")
        sections = _read_mapping(path)
        for section, overrides in sections.items():
            if section not in ("common", *STAGES) or not isinstance(overrides, dict):
                raise GlmtError(f"{path}: {section} is not a section; they are common, {', '.join(STAGES)}")
        changes = [*sections.get("common", {}).items(), *sections.get(self.stage, {}).items()]
        for key, value in changes:
            self.set(key, value)
        return bool(changes)

    def set_text(self, key: str, text: str) -> None:
        """Override with a value as it was typed on the command line."""
        self.set(key, text if key in _TEXT else _parse(text, f"--{key}"))

    def set(self, key: str, value: Any) -> None:
        if key not in self.tree or key in _DERIVED:
            close = difflib.get_close_matches(
                key, [name for name in self.tree if name not in _DERIVED], 1, 0.5
            )
            hint = f"did you mean {close[0]}?" if close else f"they are listed in {self.source}"
            raise GlmtError(f"{self.stage} has no setting {key}; {hint}")
        earlier = self.tree[key]
        if isinstance(value, TaggedScalar) and _tag(value) == "!ref" and f"<{key}>" in value.value:
            value = _from_earlier(key, value.value, earlier)
        check_value(key, value, earlier)
        if isinstance(earlier, dict) and isinstance(value, dict) and not _tag(value):
            for name, entry in value.items():
                if isinstance(earlier.get(name), bool):  # As text, `no` would count as true.
                    check_value(f"{key}'s {name}", entry, earlier[name])
            earlier.update(value)
            if isinstance(earlier, CommentedMap):
                earlier.fa.set_block_style()
        else:
            self.tree[key] = (
                DoubleQuotedScalarString(value) if key in _TEXT and isinstance(value, str) else value
            )

    def text(self) -> str:
        """A whole YAML file that repeats the run."""
        return _dump(self.tree)

    def flat(self) -> dict[str, Any]:
        """Dotted names and plain values, to record and compare."""
        return dict(_flattened(self.tree, ""))

    def build(self, n_classes: int) -> dict[str, Any]:
        """The settings with every object built."""
        self.tree["n_classes"] = n_classes
        for key, value in self.tree.items():
            check_value(key, value, value)
        try:
            hparams: dict[str, Any] = load_hyperpyyaml(self.text())
        except GlmtError:
            raise
        except Exception as error:  # The YAML calls constructors, which can raise anything.
            cause = _one_line(error.__cause__ or error)
            raise GlmtError(
                f"cannot build {self.stage} from {self.source} and its overrides: {cause}"
            ) from error
        return hparams

    def resolved(self, key: str) -> Any:
        """The YAML of one entry with its references filled in."""
        return deepcopy(YAML().load(resolve_references(self.text()))[key])

    def resolved_text(self, key: str) -> str:
        return repr(list(_flattened(self.resolved(key), key)))

    def architecture(self, detector: Mapping[str, Any]) -> str:
        """The YAML of a model folder, for one entry of `detectors`."""
        network = self.resolved("student" if detector["network"] == "teacher" else detector["network"])
        if detector.get("without_frame_scorer"):
            del network["frame_scorer"], network["instance_pooling"]
        root = _parse("model: !new:glmt_lobes.Detector\n  features:", "the architecture")
        root["model"].update(
            features=self.resolved("compute_features"),
            normalizer=self.resolved("normalizer"),
            network=network,
        )
        return _dump(_without_comments(root))


def _without_comments(node: Any) -> Any:
    """Also without anchors, so that equal values are written out in each place."""
    if not isinstance(node, dict | list):
        return node
    plain: Any = type(node)()
    if isinstance(node, dict):
        plain.update((key, _without_comments(child)) for key, child in node.items())
    else:
        plain.extend(map(_without_comments, node))
        plain.fa.set_flow_style()
    if _tag(node):
        plain.yaml_set_ctag(node.tag)  # type: ignore[union-attr]
    return plain
