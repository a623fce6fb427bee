"""Each peer gets a virtual environment of its own, as their pins suit neither glmt nor each other."""

import os
import shutil
import subprocess
from pathlib import Path

PYTHONS = {"vak": "python3.11", "das": "python3.12"}


def python_for(peer: str, folder: Path) -> Path:
    """The interpreter of `folder/peer`, which is made first if need be."""
    environment = (folder / peer).absolute()
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = Path(__file__).with_name(f"{peer}.txt").read_text()
    installed = environment / "installed.txt"  # Written last, so an interrupted install is taken up again.
    if installed.exists() and installed.read_text() == wanted:
        return python

    base = shutil.which(PYTHONS[peer])
    if base is None:
        raise SystemExit(f"{peer} needs {PYTHONS[peer]}, which is not on PATH.")
    subprocess.run([base, "-m", "venv", environment], check=True)
    pins = [line for line in wanted.splitlines() if line and not line.startswith("#")]
    install = [python, "-m", "pip", "install", "--quiet"]
    # DAS declares its GUI as a dependency, so it goes in last and alone.
    subprocess.run([*install, *(pin for pin in pins if not pin.startswith("das=="))], check=True)
    subprocess.run([*install, "--no-deps", *pins], check=True)
    installed.write_text(wanted)
    return python
