"""Importing Ultralytics without its effects on the process, the network and the user's settings."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import cv2
import numpy as np
import torch
from PIL import Image

from genpd.core.cache import cache_folder

SWITCHES = {
    "YOLO_OFFLINE": "true",  # no DNS probe, analytics or crash report
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ULTRALYTICS_SAFE_LOAD": "true",
}
REPLACED = ((torch, "save"), (Image, "open"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow"))


@contextmanager
def guarded_import() -> Iterator[None]:
    """Wrap each import from `ultralytics`. It reads its switches once, so they outlast the block; nothing else does."""
    with ExitStack() as undo:
        undo.enter_context(patch.dict(os.environ, SWITCHES, YOLO_CONFIG_DIR=str(cache_folder())))
        undo.enter_context(warnings.catch_warnings())
        undo.enter_context(np.printoptions())
        undo.enter_context(torch._tensor_str.printoptions())
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        for module, name in REPLACED:
            undo.callback(setattr, module, name, getattr(module, name))
        yield
