import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from genpd import Frame, InputError
from genpd.agents.inpainting import Inpainting, scribble
from genpd.core.objects import AnnouncedObject
from tests.agents.tiny import TINY_OPTIONS, save_tiny_inpainter

MASK = AnnouncedObject(1, "", 0.0, (0.25, 0.25, 0.5, 0.75), np.full((4, 4), 255, np.uint8))
FRAME = Frame(np.random.default_rng(0).integers(0, 256, (50, 90, 3), np.uint8), 0.05)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_inpainter(tmp_path_factory.mktemp("inpainter"))


@pytest.fixture(scope="module")
def inpainting(folder):
    return Inpainting(str(folder), **TINY_OPTIONS).load("cpu")


def painted(inpainting, announced=MASK):
    return inpainting.repair([FRAME], [announced])[0].pixels


def test_it_paints_inside_the_mask_and_nowhere_far_from_it(inpainting):
    before = FRAME.pixels.copy()
    repaired = inpainting.repair([Frame(FRAME.tensor, 0.0), FRAME], [MASK])
    assert [frame.time_s for frame in repaired] == [0.0, 0.05]
    assert np.array_equal(FRAME.pixels, before)
    changed = (repaired[1].pixels != before).any(axis=2)
    assert changed[13:37, 23:45].mean() > 0.99
    changed[6:44, 16:52] = False
    assert not changed.any()
    assert np.array_equal(repaired[0].pixels, repaired[1].pixels)  # the same noise for both


def test_the_label_the_seed_and_the_strokes_all_reach_the_model(inpainting, monkeypatch):
    plain = painted(inpainting)
    assert np.array_equal(plain, painted(inpainting, replace(MASK, label="car")))
    assert not np.array_equal(plain, painted(inpainting, replace(MASK, label="person")))
    with monkeypatch.context() as patch:
        patch.setattr(inpainting, "seed", 1)
        assert not np.array_equal(plain, painted(inpainting))
    monkeypatch.setattr("genpd.agents.inpainting.scribble", lambda image, *_: np.zeros_like(image))
    assert not np.array_equal(plain, painted(inpainting))


def test_a_mask_that_has_left_the_picture_changes_nothing(inpainting):
    assert np.array_equal(painted(inpainting, replace(MASK, velocity=(50, 0, 50, 0))), FRAME.pixels)


def test_the_strokes_keep_the_scene_outside_and_only_the_outline_inside():
    shape, region = np.zeros((2, 50, 90), np.uint8)
    shape[15:35, 30:60], region[10:40, 25:65] = 1, 1
    strokes = scribble(FRAME.pixels, shape, region)[..., 0]
    assert strokes[:10].any()
    assert (strokes[15, 30:60] == 255).all()
    assert not strokes[17:33, 32:58].any()


def test_the_released_layout_loads_with_its_controlnet_apart(folder, inpainting, tmp_path):
    """Stable Diffusion 1.5 keeps its vocabulary in two older files, and its safetensors only as fp16 variants."""
    copy = shutil.copytree(folder, tmp_path / "pipeline")
    controlnet = shutil.move(copy / "controlnet", tmp_path / "scribble")
    vocabulary = json.loads((copy / "tokenizer/tokenizer.json").read_text())["model"]["vocab"]
    (copy / "tokenizer/tokenizer.json").unlink()
    (copy / "tokenizer/vocab.json").write_text(json.dumps(vocabulary))
    (copy / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    for path in list(copy.glob("*/*.safetensors")):
        path.rename(path.with_suffix(".fp16.safetensors"))
    apart = Inpainting(str(copy), str(controlnet), **TINY_OPTIONS)
    assert np.array_equal(painted(apart), painted(inpainting))
    assert apart.provenance["controlnet_revision"] == inpainting.provenance["controlnet_revision"]


@pytest.mark.parametrize(
    "lost", ["unet/diffusion_pytorch_model.safetensors", "controlnet/config.json", "tokenizer/tokenizer.json"]
)
def test_an_incomplete_folder_is_refused(folder, tmp_path, lost):
    copy = shutil.copytree(folder, tmp_path / "pipeline")
    (copy / lost).unlink()
    with pytest.raises(InputError, match=lost.split("/")[0]):
        Inpainting(str(copy)).load("cpu")


def test_mistakes_are_named_before_anything_loads(tmp_path):
    with pytest.raises(InputError, match="no weights at"):
        Inpainting(str(tmp_path / "missing")).check_weights()
    with pytest.raises(InputError, match=r"`steps`"):
        Inpainting(steps=0)
