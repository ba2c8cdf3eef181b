"""The README's ways to install, from a clone that has text files for symlinks, as Git for Windows makes."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.footage import read_csv

ROOT = Path(__file__).parents[1]
LINKED = ("configs", "datamodules")
PACKAGED = {"genpd": "genpd"} | {name: f"genpd/{name}" for name in LINKED}
PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def clone(tmp_path):
    clone, ignored = tmp_path / "clone", shutil.ignore_patterns("__pycache__", "build", "*.egg-info", *LINKED)
    for folder in (*PACKAGED, "vehicle"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=ignored)
    for name in LINKED:
        (clone / "genpd" / name).write_text(f"../{name}")
    for file in ("pyproject.toml", "README.md", "evaluate.py", "train.py"):
        shutil.copy(ROOT / file, clone)
    return clone


def tree(clone):
    return {
        f"{target}/{path.relative_to(clone / folder).as_posix()}"
        for folder, target in PACKAGED.items()
        for path in (clone / folder).rglob("*")
        if path.is_file() and path.name not in LINKED
    }


def contents(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name}


def test_the_wheel_holds_the_whole_tree_and_runs_from_another_folder(clone, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", clone], check=True, capture_output=True)
    (wheel,) = clone.glob("dist/*.whl")
    assert contents(wheel) == tree(clone)

    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, wheel], check=True)
    command = [site / "bin" / "genpd", "evaluate", "--clips", "2", "--out", "out"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert [row["model"] for row in read_csv(tmp_path / "out/summary.csv")] == ["persistence", "flow", "warpnet"]


@pytest.mark.skipif(not shutil.which("git"), reason="there is no git on PATH")
@pytest.mark.parametrize("fragment", ["", "#subdirectory=vehicle"])
def test_a_git_url_gives_the_whole_tree(clone, tmp_path, fragment):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run([*git, *words], cwd=clone, check=True)
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, f"git+{clone.as_uri()}{fragment}"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert contents(wheel) == tree(clone)


@pytest.mark.parametrize("words", [["evaluate.py"], ["train.py"], ["-m", "genpd", "simulate"]])
def test_commands_in_the_clone_find_its_presets(clone, words):
    (clone / "configs/model/only_in_the_clone.yaml").touch()
    result = subprocess.run([sys.executable, *words, "--help"], cwd=clone, capture_output=True, text=True)
    assert "only_in_the_clone" in result.stdout, result.stderr
