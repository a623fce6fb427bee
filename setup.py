"""Packages only: the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["glmt_lobes*"]), "glmt_lobes.hparams", "glmt_lobes.hparams.presets"],
    # The YAML files live at the top of the repository; the wheel carries that one copy.
    package_dir={"glmt_lobes": "glmt_lobes", "glmt_lobes.hparams": "hparams"},
    package_data={"": ["*.yaml", "pages/*", "py.typed"]},
)
