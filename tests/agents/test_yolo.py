import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from genpd import InputError, Trigger, load_detector
from genpd.agents.detection import merged_mask
from genpd.agents.messages import decode_message
from genpd.agents.ultralytics_guard import guarded_import
from genpd.core.size import Size
from tests.agents.tiny_yolo import SIDE, SegmentationModel, picture

SIZE = Size(300, 170)  # neither the network's size nor its shape
CAR, PERSON = ("car", (70, 60), (40, 26)), ("person", (220, 110), (18, 36))


@pytest.fixture
def yolo(yolo_weights):
    return load_detector("yolo", "cpu", weights=yolo_weights, side=SIDE)


def test_it_finds_each_object_with_its_class_and_its_mask_in_the_pictures_own_pixels(yolo):
    image, instances = picture([CAR, PERSON], SIZE)
    found = sorted(yolo.detect(image), key=lambda detection: detection.box)
    assert [detection.label for detection in found] == ["car", "person"]
    for number, detection in enumerate(found, start=1):
        mask, truth = merged_mask([detection], SIZE), instances == number
        assert (mask & truth).sum() / (mask | truth).sum() > 0.8
        assert detection.mask.mean() < 0.9  # an ellipse, not its box
        assert detection.score > 0.7


def test_swapped_colours_swap_the_classes(yolo):
    image, _ = picture([CAR], SIZE)
    assert [detection.label for detection in yolo.detect(image[..., ::-1])] == ["person"]


def test_an_empty_picture_has_no_objects(yolo):
    assert yolo.track(picture([], SIZE)[0]) == []


def assert_agrees_with_stock(weights, min_score):
    image, _ = picture([CAR, PERSON], SIZE)
    threads = torch.get_num_threads()
    with guarded_import():
        from ultralytics import YOLO

        options = {"imgsz": SIDE, "conf": min_score, "iou": 0.6, "agnostic_nms": True, "max_det": 100}
        (stock,) = YOLO(weights).predict(image[..., ::-1].copy(), retina_masks=True, device="cpu", **options)
    torch.set_num_threads(threads)
    found = load_detector("yolo", "cpu", weights=weights, side=SIDE, min_score=min_score).detect(image)
    assert found
    assert [detection.score for detection in found] == pytest.approx(stock.boxes.conf.tolist(), rel=1e-3)
    assert [detection.label for detection in found] == [stock.names[index] for index in stock.boxes.cls.tolist()]
    for detection, mask in zip(found, stock.masks.data.numpy(), strict=True):
        assert (merged_mask([detection], SIZE) != mask).mean() < 1e-3


def test_it_agrees_with_ultralytics_own_predictor(yolo_weights):
    assert_agrees_with_stock(yolo_weights, 0.5)


@pytest.mark.parametrize("architecture", ["yolo11n-seg.yaml", "yolo26n-seg.yaml"])
def test_the_released_architectures_load_and_agree_too(architecture, tmp_path):
    torch.manual_seed(0)
    network = SegmentationModel(architecture, verbose=False)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0  # untrained statistics would leave nothing of the picture, and all scores equal
    with torch.no_grad():
        network(torch.rand(4, 3, 96, 96))
    torch.save({"model": network.half(), "train_args": {"task": "segment"}}, tmp_path / "random-seg.pt")
    assert_agrees_with_stock(tmp_path / "random-seg.pt", 1e-4)


@pytest.mark.parametrize("tracker", ["prompt", "bytetrack"])
def test_ids_last_through_detect_and_restart_after_reset(yolo_weights, tracker):
    yolo = load_detector("yolo", "cpu", weights=yolo_weights, side=SIDE, tracker=tracker)

    def ids(*shapes):
        return {detection.label: detection.id for detection in yolo.track(picture(shapes, SIZE)[0])}

    assert ids(CAR) == {"car": 1}
    for step in range(1, 4):
        yolo.detect(picture([("car", (150, 140), (20, 20))], SIZE)[0])
        latest = ids(("car", (70 + 8 * step, 60), (40, 26)), PERSON)
    assert latest == {"car": 1, "person": 2}
    yolo.reset()
    assert ids(PERSON) == {"person": 1}


def test_a_fast_narrow_crosser_triggers_once_in_its_first_frame(yolo):
    trigger, first_seen = Trigger(yolo), {}
    for index in range(8):
        crosser = [("person", (40 * index - 20, 125), (16, 36))] if index else []
        for message in trigger.observe(picture([("car", (150, 40), (40, 26)), *crosser], SIZE)[0], index / 15):
            announced = decode_message(message)
            first_seen.setdefault(announced.id, (index, announced.label))
    assert list(first_seen.values()) == [(1, "person")]


def test_a_name_that_ultralytics_would_look_for_online_is_read_as_it_is(yolo_weights, tmp_path, yolo):
    odd = shutil.copy(yolo_weights, tmp_path / "Kim's yolov5n.pt")
    assert load_detector("yolo", "cpu", weights=odd).provenance["revision"] == yolo.provenance["revision"]


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    torch.save({"model": MakesFolder(tmp_path / "ran")}, tmp_path / "bad.pt")
    with pytest.raises(InputError, match="could run code"):
        load_detector("yolo", weights=tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_wrong_files_and_options_are_explained(yolo, tmp_path):
    (tmp_path / "text.pt").write_text("not a model")
    torch.save({"model": {"weight": torch.ones(1)}}, tmp_path / "plain.pt")
    mistakes = {
        "downloads no YOLO weights": {},
        "no file yolo11n-seg.pt": {"weights": "yolo11n-seg.pt"},
        "damaged": {"weights": tmp_path / "text.pt"},
        "not a segmentation model": {"weights": tmp_path / "plain.pt"},
        "has no option 'size'": {"size": 3},
        "`side`": {"side": 10**6},
    }
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            load_detector("yolo", **options)
    with pytest.raises(InputError, match="yolo, detr"):
        load_detector("rcnn")
    with pytest.raises(InputError, match="uint8 RGB"):
        yolo.detect(np.zeros((64, 64), np.uint8))


def test_ultralytics_leaves_no_trace_in_a_fresh_process(yolo_weights, tmp_path):
    """Under pytest Ultralytics switches its analytics off by itself, so only another process shows the truth."""
    home = tmp_path / "home"
    home.mkdir()
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("YOLO", "PYTEST", "OMP", "XDG"))
    }
    result = subprocess.run(
        [sys.executable, "-m", "tests.agents.watch_yolo", str(yolo_weights)],
        env=inherited | {"HOME": str(home)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(result.stdout) == {"found": [["car"]] * 2, "changed": [], "attempts": [], "switched_on": []}
    assert not list(home.rglob("*ltralytics*"))
