import pytest


@pytest.fixture(scope="session")
def yolo_weights(tmp_path_factory):
    from tests.agents.tiny_yolo import save_tiny_yolo

    return save_tiny_yolo(tmp_path_factory.mktemp("yolo"))
