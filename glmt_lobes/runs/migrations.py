"""What format 1 of a run stored, as format 2 has it."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml.comments import CommentedMap, TaggedScalar
from ruamel.yaml.tag import Tag

from glmt_lobes.core.yaml_trees import flattened, tag_of

_FROZEN = "!name:glmt_lobes.FrozenMeanTeacher"
_IMITATOR, _DISTILLATION = "!new:glmt_lobes.Imitator", "!new:glmt_lobes.DistillationLoss"


def upgrade_hyperparams(tree: CommentedMap) -> None:
    if tree.pop("freeze_front_end", False):
        tree["brain"] = TaggedScalar("", tag=_FROZEN)
    if tag_of(tree.get("imitator")) == _IMITATOR:
        tree["imitator"].yaml_set_ctag(Tag(suffix=_DISTILLATION))


def upgraded_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `run.json`, where a list of plain values was one entry."""
    upgraded = dict(flattened({key.removesuffix("[]"): value for key, value in settings.items()}))
    if upgraded.pop("freeze_front_end", False):
        upgraded["brain"] = _FROZEN
    if upgraded.get("imitator") == _IMITATOR:
        upgraded["imitator"] = _DISTILLATION
    return upgraded


def upgraded_weight_name(name: str) -> str:
    return name.replace("imitator", "distillation", 1) if name.startswith("imitator.") else name
