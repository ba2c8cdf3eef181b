"""Run the YOLO detector, and print what it changed in the process and what it tried outside it."""

import json
import os
import sys
import warnings

import cv2
import numpy as np
import PIL.Image
import torch
import torch._dynamo  # torchvision imports it, and it sets a variable and a filter of its own

from genpd import load_detector

attempts = []


def refuse_outside_contact(event, arguments):
    is_network = event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto")
    if is_network or (event in ("subprocess.Popen", "os.system") and "install" in str(arguments[:2])):
        attempts.append(f"{event} {arguments[:2]}")
        raise OSError("refused by the test")


def state():
    return {
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "functions": (torch.save, torch.load, PIL.Image.open, cv2.imread, cv2.imwrite),
        "printing": (repr(np.float32([0.5] * 50)), repr(torch.ones(50))),
        "filters": list(warnings.filters),
        "environment": dict(os.environ),
    }


if __name__ == "__main__":
    sys.addaudithook(refuse_outside_contact)
    torch.set_num_threads(3)
    cv2.setNumThreads(3)
    before = state()
    image = cv2.circle(np.full((64, 96, 3), 120, np.uint8), (40, 30), 12, (220, 40, 40), -1)
    detectors = [
        load_detector("yolo", "cpu", weights=sys.argv[1], side=96, tracker=name) for name in ("prompt", "bytetrack")
    ]
    found = [[detection.label for detection in detector.track(image)] for detector in detectors]
    changed = [name for name, value in state().items() if value != before[name]]
    settings = sys.modules["ultralytics.utils"]
    switched_on = [name for name in ("ONLINE", "AUTOINSTALL") if getattr(settings, name)]
    print(json.dumps({"found": found, "changed": changed, "attempts": attempts, "switched_on": switched_on}))
