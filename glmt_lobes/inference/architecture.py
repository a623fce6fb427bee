"""Building a model from its YAML, without running the folder's code unless it is trusted."""

import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hyperpyyaml import load_hyperpyyaml
from ruamel.yaml import YAML, MappingNode, SafeConstructor, SequenceNode

import glmt_lobes
from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.yaml_trees import dump, parse, read_tree
from glmt_lobes.inference import limits

_NEW = "!new:"
#: What an untrusted folder may build.
_SAFE = {*(f"glmt_lobes.{name}" for name in glmt_lobes.LOBE_NAMES), "speechbrain.lobes.features.Fbank"}


class _LobeConstructor(SafeConstructor):
    """Plain values and this package's lobes.

    Filtering tags and then calling HyperPyYAML is not enough: it hands any untagged
    value in parentheses to an unsafe loader.
    """

    def construct_lobe(self, name: str, node: Any) -> Any:
        lobe = pkgutil.resolve_name(name)
        named = self.construct_mapping(node, deep=True) if isinstance(node, MappingNode) else {}
        listed = self.construct_sequence(node, deep=True) if isinstance(node, SequenceNode) else []
        limits.check_arguments(inspect.signature(lobe).bind(*listed, **named).arguments)
        return lobe(*listed, **named)

    def construct_text_or_tuple(self, node: Any) -> Any:
        text = self.construct_scalar(node)
        if text.startswith("(") and text.endswith(")"):
            return tuple(YAML(typ="safe", pure=True).load(f"[{text[1:-1]}]"))
        return text


_LobeConstructor.add_multi_constructor(_NEW, _LobeConstructor.construct_lobe)
for _tag in ("tag:yaml.org,2002:str", "!tuple"):
    _LobeConstructor.add_constructor(_tag, _LobeConstructor.construct_text_or_tuple)


def _build_from_lobes(path: Path, most_parameters: int) -> Any:
    if path.stat().st_size > limits.MOST_YAML_BYTES:
        raise ValueError(f"it is over {limits.MOST_YAML_BYTES >> 10} kB")
    text = path.read_text(encoding="utf-8")
    allowed = {None, "!tuple", *(_NEW + name for name in _SAFE)}
    for event in YAML(typ="safe", pure=True).parse(text):
        if (tag := getattr(event, "tag", None)) not in allowed:
            raise GlmtError(
                f"{path} uses {tag!r}, which is not one of glmt's lobes and could run any code. "
                "If you trust this folder, pass --trust_code (in Python, trust_code=True)"
            )
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _LobeConstructor
    limits.check_nodes(root := yaml.compose(text))
    with limits.parameter_budget(most_parameters):
        return yaml.constructor.construct_document(root)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Make a folder's modules importable for a while; another folder may use the same names."""
    known = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - known:
            if Path(vars(sys.modules[name]).get("__file__") or "").is_relative_to(folder):
                del sys.modules[name]


def _build_trusted(path: Path) -> Any:
    with _importing_from(path.parent.absolute()), path.open(encoding="utf-8") as file:
        return load_hyperpyyaml(file)


def build_model(path: Path, trust_code: bool, most_parameters: int) -> Any:
    """The `model` entry of a model folder's YAML file."""
    with reporting(f"{path} does not describe a model that can be built"):
        return (_build_trusted(path) if trust_code else _build_from_lobes(path, most_parameters))["model"]


def averaged_architecture(paths: Sequence[Path]) -> str:
    """The first file's model, with every file's network. Nothing is built."""
    trees = [read_tree(path) for path in paths]
    average = parse("!new:glmt_lobes.NetworkAverage\nnetworks:", "the average")
    average["networks"] = [tree["model"]["network"] for tree in trees]
    trees[0]["model"]["network"] = average
    return dump(trees[0])
