import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import genpd
from genpd.core.options import INCIDENTAL
from genpd.core.size import Size
from genpd.datamodules.windows import cut_windows
from genpd.runs.identity import changes, clip_digest, identify
from genpd.runs.run_folder import RunFolder
from genpd.sources import DataSettings, find_footage
from tests.footage import moving_frames, save_frames


@dataclass
class Config:
    size: Size
    data: DataSettings
    out: Path = field(metadata=INCIDENTAL)


def windows_in(folder):
    settings = DataSettings(fps=15)
    return cut_windows(find_footage([str(folder)], settings).drives, settings)[0]


def test_every_field_counts_but_the_incidental_ones():
    first = identify(Config(Size(64, 32), DataSettings(), Path("a")))
    assert identify(Config(Size(64, 32), DataSettings(), Path("b"))) == first
    other = identify(Config(Size(32, 32), DataSettings(horizon=4), Path("a")))
    assert changes(first, other) == "size: 64x32 there, 32x32 now; data.horizon: 8 there, 4 now"


def test_one_changed_frame_counts_only_where_it_is_scored(tmp_path):
    folder = save_frames(tmp_path / "drive", moving_frames(34))
    before, clips = identify({}, windows_in(folder)), [*map(clip_digest, windows_in(folder))]
    save_frames(folder, moving_frames(1, seed=1), numbers=[20])
    assert changes(before, identify({}, windows_in(folder))) == "the footage drive has changed"
    assert [clip_digest(window) in clips for window in windows_in(folder)] == [True, False]


@pytest.mark.parametrize(
    ("file", "named"),
    [("predictors/a.py", "genpd's code in genpd/predictors"), ("predictors/w.safetensors", "genpd's weights w.")],
)
def test_genpds_code_and_weights_count(tmp_path, monkeypatch, file, named):
    monkeypatch.setattr(genpd, "__file__", str(tmp_path / "__init__.py"))
    (tmp_path / "predictors").mkdir()
    (tmp_path / file).write_text("1")
    before = identify({})
    (tmp_path / file).write_text("2")
    assert changes(before, identify({})).startswith(named)


@pytest.mark.parametrize(
    "file", ["mine/model.py", "mine/layers.py", "late.py", "mine/fixed.pt", "given.dat", "tree/a/b.safetensors"]
)
def test_a_users_modules_and_weights_count(tmp_path, monkeypatch, file):
    model = (
        "from . import layers\nclass Mine:\n    def load(self):\n        import late, json\n        open('fixed.pt')"
    )
    files = dict.fromkeys(["mine/layers.py", "late.py", "mine/fixed.pt", "given.dat", "tree/a/b.safetensors"], "")
    for name, text in (files | {"mine/model.py": model, "unrelated.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("mine", "mine.model", "mine.layers"):
        sys.modules.pop(name, None)
    options = {"model": {"class_path": "mine.model.Mine", "init_args": {"file": "given.dat", "folder": "tree"}}}
    before = identify(options)
    Path("unrelated.py").write_text("#")
    assert identify(options) == before
    Path(file).write_text(Path(file).read_text() + "\n#")
    assert changes(before, identify(options)).endswith("has changed")


def test_an_out_that_is_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(genpd.InputError, match="symbolic links"), RunFolder(tmp_path / "loop").claim("evaluate", {}):
        pass
