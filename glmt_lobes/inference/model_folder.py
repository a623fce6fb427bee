"""A trained detector as a folder of plain data."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from glmt_lobes import __version__
from glmt_lobes.core.errors import GlmtError, reporting
from glmt_lobes.core.files import read_versioned_json, replacing_folder, write_json, write_text
from glmt_lobes.core.lineage import Lineage
from glmt_lobes.core.options import check_value
from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.decoding.store import read_decoding, write_decoding
from glmt_lobes.inference.architecture import build_model
from glmt_lobes.inference.limits import check_window
from glmt_lobes.lobes.network import Detector

FORMAT_VERSION = 1
MANIFEST, ARCHITECTURE, WEIGHTS, CARD = "model.json", "hyperparams.yaml", "weights.safetensors", "README.md"


@dataclass(frozen=True)
class SavedModel:
    detector: Detector  #: Once loaded, on the CPU and in evaluation mode.
    labels: tuple[str, ...]
    window_seconds: float  #: The clip length that it was trained on.
    decoding: DecodeSettings


def save_model(
    folder: Path | str,
    model: SavedModel,
    architecture: str,
    card: Mapping[str, str],
    lineage: Lineage | None = None,
) -> None:
    """Write a model folder, in place of any earlier one.

    `architecture` is YAML text whose `model` entry builds the detector; `card` has the model card's lines.
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise GlmtError(f"{folder} holds other files than a model, so it is not replaced")
    weights = safetensors.torch.save(
        {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in model.detector.state_dict().items()
        }
    )
    manifest = {
        "format_version": FORMAT_VERSION,
        "glmt_version": __version__,
        "labels": list(model.labels),
        "window_seconds": float(model.window_seconds),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    with replacing_folder(folder) as partial:
        (partial / WEIGHTS).write_bytes(weights)
        write_json(partial / MANIFEST, manifest)
        write_text(partial / ARCHITECTURE, architecture)
        write_text(partial / CARD, _card_text(model.labels, card))
        write_decoding(partial, model.decoding)
        if lineage:
            lineage.write(partial)


def model_folder_in(folder: Path) -> Path:
    """A run folder stands for its model."""
    is_run = not (folder / MANIFEST).exists() and (folder / "model" / MANIFEST).exists()
    return folder / "model" if is_run else folder


def load_model(folder: Path | str, trust_code: bool = False) -> SavedModel:
    """Open a model folder. Without `trust_code`, its YAML may build only this package's lobes."""
    folder = Path(folder)
    if not folder.is_dir():
        raise GlmtError(f"there is no model folder at {folder}")
    folder = model_folder_in(folder)
    labels, window_seconds, digest = _read_manifest(folder / MANIFEST)
    for name in (ARCHITECTURE, WEIGHTS):
        if not (folder / name).is_file():
            raise GlmtError(f"{folder / name} is missing")
    weights = (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != digest:
        raise GlmtError(f"{folder / WEIGHTS} is damaged: its checksum is not the one in {MANIFEST}")
    decoding = read_decoding(folder)
    if set(decoding.thresholds) != set(labels):
        raise GlmtError(f"{folder} is damaged: its decoding settings are for other classes than {MANIFEST}'s")

    with torch.random.fork_rng(devices=[]):  # Initial weights must not use up the caller's random numbers.
        detector = build_model(folder / ARCHITECTURE, trust_code, most_parameters=len(weights))
    if not isinstance(detector, Detector):
        raise GlmtError(f"{folder / ARCHITECTURE} is damaged: its model is not a glmt_lobes.Detector")
    with reporting(f"{folder} is too large to run"):
        check_window(detector, window_seconds)
    with reporting(f"{folder} is damaged: {ARCHITECTURE} does not fit the weights"):
        detector.load_state_dict(safetensors.torch.load(weights))
        with torch.no_grad():
            _, clip_scores = detector.eval()(torch.zeros(1, detector.grid.hop))
    if clip_scores.shape[-1] != len(labels):
        raise GlmtError(
            f"{folder} is damaged: it names {len(labels)} classes for {clip_scores.shape[-1]} outputs"
        )
    return SavedModel(detector, labels, window_seconds, decoding)


def _read_manifest(path: Path) -> tuple[tuple[str, ...], float, Any]:
    manifest = read_versioned_json(path, FORMAT_VERSION)
    labels, window_seconds = manifest.get("labels"), manifest.get("window_seconds", 0)
    if not (
        isinstance(labels, list)
        and all(isinstance(label, str) for label in labels)
        and len(set(labels)) == len(labels)
    ):
        raise GlmtError(f"{path} is damaged: labels must be a list of distinct names")
    with reporting(f"{path} is damaged"):  # Scoring holds one and a half windows in memory.
        check_value("window_seconds", window_seconds)
    return tuple(labels), float(window_seconds), manifest.get("weights_sha256")


def _card_text(labels: Sequence[str], card: Mapping[str, str]) -> str:
    lines = [
        f"{name}: {' '.join(str(value).split())}"
        for name, value in {"Classes": ", ".join(labels), **card}.items()
    ]
    # In an indented block, Markdown leaves class names as they are.
    facts = "".join(f"    {line}\n" for line in lines)
    return (
        f"# Sound event detector\n\nTrained with glmt {__version__}.\n\n{facts}\n"
        "List the events in a recording with `glmt detect THIS_FOLDER recording.wav`.\n"
    )
