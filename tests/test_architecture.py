import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"cli", "__main__"},
    {"jobs", "live"},
    {"modules", "callbacks", "reporting", "datamodules"},
    {"runs", "metrics"},
    {"simulation"},
    {"teleop"},
    {"display", "link"},
    {"agents"},
    {"registry"},
    {"predictors", "sources"},
    {"scenes"},
    {"core", "configs", "__version__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def modules():
    """Yield each source file with its module's path below genpd."""
    for folder, base in ((ROOT / "genpd", ROOT / "genpd"), (ROOT / "datamodules", ROOT), (ROOT / "configs", ROOT)):
        yield from ((path, path.relative_to(base).with_suffix("").parts) for path in folder.rglob("*.py"))


def test_imports_run_one_way():
    upward = []
    for path, parts in modules():
        for node in ast.walk(ast.parse(path.read_text())) if parts != ("__init__",) else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names]
                upward += [
                    (path, name) for name in names if name[:-1][:1] == ["genpd"] and DEPTH[name[1]] < DEPTH[parts[0]]
                ]
    assert upward == []


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["genpd", *parts[:-1]]) for _, parts in modules()}


@pytest.mark.parametrize(
    ("program", "forbidden"),
    [
        ("import genpd.cli\ntry: genpd.cli.main(['evaluate', '--help'])\nexcept SystemExit: pass", "torch numpy cv2"),
        (
            "import genpd, numpy\n"
            "with genpd.PredictiveDisplay(genpd.load_predictor('warpnet')) as display:\n"
            "    for t in (0, 0.1): display.push(numpy.zeros((64, 64, 3), 'uint8'), t)\n"
            "    display.wait(); assert display.render(0.3).state == 'predicted'",
            "lightning diffusers wandb ultralytics transformers peft matplotlib",
        ),
    ],
    ids=["help", "display"],
)
def test_light_paths_import_no_heavy_library(program, forbidden):
    script = f"{program}\nimport sys\nprint('\\n', *sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert set(loaded.splitlines()[-1].split()).isdisjoint(forbidden.split())
