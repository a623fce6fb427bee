"""HyperPyYAML files as trees with their tags and comments. Nothing is built."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, TaggedScalar

from glmt_lobes.core.errors import GlmtError, one_line

_PACKAGE = Path(__file__).resolve().parents[1]
#: Inside the package in a wheel, and beside it in a checkout.
HPARAMS = next(folder for folder in (_PACKAGE / "hparams", _PACKAGE.parent / "hparams") if folder.is_dir())
#: The file of each stage that comes with glmt.
SHIPPED = {path.stem: path for path in sorted(HPARAMS.glob("*.yaml"))}


def parse(text: str, source: object) -> Any:
    try:
        return YAML().load(text)
    except YAMLError as error:
        raise GlmtError(f"{source} is not valid YAML: {one_line(error)}") from None


def read_tree(path: Path) -> CommentedMap:
    tree = parse(path.read_text(encoding="utf-8-sig", errors="replace"), path)
    if not isinstance(tree, CommentedMap):
        raise GlmtError(f"{path} must hold lines of `name: value`")
    return tree


def dump(tree: Any) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.width = 1 << 20
    yaml.dump(tree, text)
    return text.getvalue()


def tag_of(node: Any) -> str:
    return str(node.tag.value or "") if hasattr(node, "tag") else ""


def flattened(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted names and values that JSON can hold. An object's own name has its tag."""
    if isinstance(node, TaggedScalar):
        yield name, f"{tag_of(node)} {node.value}".strip()
    elif isinstance(node, dict | list):
        if tag_of(node):
            yield name, tag_of(node)
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from flattened(child, f"{name}.{key}" if name else str(key))
    else:
        yield name, str(node) if node in (math.inf, -math.inf) else node


def without_comments(node: Any) -> Any:
    """Also without anchors, so that equal values are written out in each place."""
    if not isinstance(node, dict | list):
        return node
    plain: Any = type(node)()
    if isinstance(node, dict):
        plain.update((key, without_comments(child)) for key, child in node.items())
    else:
        plain.extend(map(without_comments, node))
        plain.fa.set_flow_style()
    if tag_of(node):
        plain.yaml_set_ctag(node.tag)  # type: ignore[union-attr]
    return plain
