"""Building a model from its YAML, without running the folder's code unless it is trusted."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hyperpyyaml import load_hyperpyyaml

import glmt_lobes
from glmt_lobes.core.errors import GlmtError

_NEW_LOBE = "!new:glmt_lobes."


class _LobeLoader(yaml.SafeLoader):
    """Plain values and this package's lobes.

    Filtering tags and then calling HyperPyYAML is not enough: it hands any untagged
    value in parentheses to PyYAML's unsafe loader.
    """


def _build_lobe(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> Any:
    lobe = getattr(glmt_lobes, name)
    if isinstance(node, yaml.MappingNode):
        return lobe(**{str(key): value for key, value in loader.construct_mapping(node, deep=True).items()})
    if isinstance(node, yaml.SequenceNode):
        return lobe(*loader.construct_sequence(node, deep=True))
    return lobe()


_LobeLoader.add_multi_constructor(_NEW_LOBE, _build_lobe)


def _build_from_lobes(path: Path) -> Any:
    text = path.read_text(encoding="utf-8")
    allowed = {None, *(_NEW_LOBE + name for name in glmt_lobes.LOBE_NAMES)}
    for event in yaml.parse(text, _LobeLoader):
        tag = getattr(event, "tag", None)
        if tag not in allowed:
            raise GlmtError(
                f"{path} uses {tag!r}, which is not one of glmt's lobes and could run any code. "
                "If you trust this folder, pass --trust_code (in Python, trust_code=True)"
            )
    return yaml.load(text, _LobeLoader)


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


def build_model(path: Path, trust_code: bool) -> Any:
    """The `model` entry of a model folder's YAML file."""
    try:
        return (_build_trusted if trust_code else _build_from_lobes)(path)["model"]
    except GlmtError:
        raise
    except Exception as error:  # A constructor can raise anything over wrong arguments.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise GlmtError(f"{path} does not describe a model that can be built ({cause})") from error
