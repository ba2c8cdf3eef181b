import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.footage import read_csv

ROOT = Path(__file__).parents[1]
PACKAGED = {"genpd": "genpd", "configs": "genpd/configs", "datamodules": "genpd/datamodules"}


def test_the_wheel_holds_the_whole_tree_and_runs_from_another_folder(tmp_path):
    source, site, elsewhere = (tmp_path / name for name in ("source", "site", "elsewhere"))
    for folder in PACKAGED:  # without the links, as in a clone on Windows
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "configs", "datamodules")
        )
    expected = {
        f"{target}/{path.relative_to(source / folder).as_posix()}"
        for folder, target in PACKAGED.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == expected

    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    elsewhere.mkdir()
    command = [site / "bin" / "genpd", "evaluate", "--clips", "2", "--out", "out"]
    subprocess.run(command, cwd=elsewhere, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert [row["model"] for row in read_csv(elsewhere / "out/summary.csv")] == ["persistence", "flow", "warpnet"]
