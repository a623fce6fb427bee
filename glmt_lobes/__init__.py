"""Sound event detection for SpeechBrain: Guided Learning followed by Mean Teacher.

YAML files and saved models name classes by this top level only. The names load on first use,
so importing the package does not import torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_LOBES = {
    "lobes.features": ["LogMel", "DomainNormalizer"],
    "lobes.ps_front_end": ["PSFrontEnd"],
    "lobes.pt_front_end": ["PTFrontEnd"],
    "lobes.baseline_front_end": ["BaselineFrontEnd"],
    "lobes.heads": ["EmbeddingAttentionPooling", "EventScorers", "FrameScorer", "InstanceAttentionPooling"],
    "lobes.network": ["EventNetwork", "NetworkAverage", "Detector"],
}
_OTHERS = {
    "api.checking": ["check"],
    "api.fitting": ["fit"],
    "api.reviewing": ["review"],
    "api.scoring": ["evaluate", "tune"],
    "api.suggesting": ["suggest"],
    "cli.train": ["run_recipe"],
    "data.crops": ["RandomCrops"],
    "data.sampler": ["UniformBatches", "MixedBatches"],
    "inference.detector": ["SoundEventDetector"],
    "lobes.pretrained_encoder": ["PretrainedEncoder", "EmbeddingFrontEnd"],
    "recipe.experiment": ["Experiment"],
    "training.augment.augmenter": ["Augmenter"],
    "training.augment.mixup": ["Mixup"],
    "training.brain": ["EventBrain"],
    "training.losses.clips": ["ClipLoss", "PseudoTagLoss", "GuideLoss"],
    "training.losses.distillation": ["DistillationLoss"],
    "training.losses.frames": ["FrameLoss", "ConsistencyLoss", "SelfTrainingLoss"],
    "training.losses.terms": ["Loss", "Outputs", "Term", "cross_entropy"],
    "training.muon": ["Muon"],
    "training.schedule": ["Schedule", "return_path_schedule"],
    "training.stages.guided_learning": ["GuidedLearning", "GuidedFit"],
    "training.stages.mean_teacher": ["MeanTeacher", "FrozenMeanTeacher"],
}
_HOMES = {name: module for module, names in (_LOBES | _OTHERS).items() for name in names}

#: The classes that an untrusted model folder may build.
LOBE_NAMES = frozenset(name for name, module in _HOMES.items() if module in _LOBES)
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
