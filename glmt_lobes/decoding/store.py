"""A model's `decoding.json`: the settings in force, and those that they replaced."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.files import read_versioned_json, write_json
from glmt_lobes.core.types import DecodeSettings
from glmt_lobes.decoding.settings import check_settings

FILE_NAME = "decoding.json"
FORMAT_VERSION = 2  # Format 1 has no edges, which then take their default.


def settings_from_json(content: Mapping[str, Any], source: Path) -> DecodeSettings:
    try:
        settings = DecodeSettings(**content)
        check_settings(settings, str(source))
    except (TypeError, AttributeError):
        raise GlmtError(f"{source} is damaged: its decoding settings have missing or unknown parts") from None
    return settings


def read_decoding(model_folder: Path) -> DecodeSettings:
    path = Path(model_folder) / FILE_NAME
    return settings_from_json(read_versioned_json(path, FORMAT_VERSION).get("settings", {}), path)


def write_decoding(model_folder: Path, settings: DecodeSettings) -> None:
    """Put `settings` in force. Those that they replace join the list `earlier`, oldest first."""
    path = Path(model_folder) / FILE_NAME
    earlier = []
    if path.exists():
        earlier = read_versioned_json(path, FORMAT_VERSION).get("earlier", [])
        if (replaced := read_decoding(model_folder)) != settings:
            earlier.append(asdict(replaced))
    write_json(path, {"format_version": FORMAT_VERSION, "settings": asdict(settings), "earlier": earlier})
