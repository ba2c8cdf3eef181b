"""Builds genpd-vehicle from what ../pyproject.toml says of genpd, so that nothing is listed twice."""

import re
import tomllib
from pathlib import Path

from setuptools import setup

NEEDED = {"aioquic", "av", "charset-normalizer", "cryptography", "jsonargparse", "numpy", "opencv-python-headless"}
NEEDED |= {"platformdirs", "python-dateutil", "pyyaml", "tqdm"}
CAPS = {"opencv-python-headless": ",<4.12"}  # later wheels would take the install past 400 MB

root = Path(__file__).resolve().parents[1]
whole = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
layout = whole["tool"]["setuptools"]
requirements = (re.fullmatch(r"([\w-]+)(?:\[.*\])?(.*)", line).groups() for line in whole["project"]["dependencies"])

setup(
    version=re.search(r'__version__ = "(.*)"', (root / "genpd/__init__.py").read_text(encoding="utf-8"))[1],
    install_requires=[name + versions + CAPS.get(name, "") for name, versions in requirements if name in NEEDED],
    packages=layout["packages"],
    package_dir={package: f"../{folder}" for package, folder in layout["package-dir"].items()},
    package_data=layout["package-data"],
    include_package_data=False,
)
