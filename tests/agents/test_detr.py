"""These download facebook/detr-resnet-50 (167 MB) once."""

import numpy as np
import pytest
import torch
import transformers

from genpd import InputError, Trigger, load_detector
from genpd.agents.messages import decode_message
from genpd.sources import DataSettings, find_footage


@pytest.fixture(scope="module")
def detr(test_data):
    return load_detector("detr", "cpu")


@pytest.fixture(scope="module")
def highway(test_data):
    """A white car overtakes on the right. It is not there in frame 0, and well in view in frame 70."""
    (drive,) = find_footage([str(test_data / "footage/udacity_highway_overtake.mp4")], DataSettings()).drives
    return [drive.frame(index) for index in (0, 70, 72)]


def test_it_agrees_with_transformers_own_processing(detr, highway):
    image = highway[1]
    processor = transformers.DetrImageProcessor(do_resize=False)
    with torch.no_grad():
        output = detr.network(**processor(images=image, return_tensors="pt"))
    (stock,) = processor.post_process_object_detection(output, 0.5, [image.shape[:2]])
    found = detr.detect(image)
    assert len(found) >= len(stock["boxes"]) / 2 > 0
    for detection in found:
        nearest = (stock["boxes"] - torch.tensor(detection.box)).abs().amax(dim=1).argmin()
        assert detection.box == pytest.approx(stock["boxes"][nearest].tolist(), abs=1.5)
        assert detection.score == pytest.approx(float(stock["scores"][nearest]), abs=1e-3)


def test_a_real_car_that_enters_is_announced_as_itself(detr, highway):
    trigger = Trigger(detr)
    messages = [message for index, image in enumerate(highway) for message in trigger.observe(image, index / 12.5)]
    cars = [one for one in map(decode_message, messages) if one.box[0] > 0.7]
    assert len({car.id for car in cars}) == 1
    assert cars[0].label == "car"
    assert np.percentile(cars[0].crop, 90) > 200
    assert len(detr.provenance["revision"]) == 40


def test_a_folder_that_is_not_detr_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        load_detector("detr", weights=tmp_path)
    (tmp_path / "config.json").write_text("{")
    (tmp_path / "model.safetensors").write_text("no")
    with pytest.raises(InputError, match="does not load as a DetrForObjectDetection"):
        load_detector("detr", weights=tmp_path)
