"""Telling other modalities from a camera's pictures: depth, labels, masks, flow and views from above."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from genpd.core.errors import InputError
from genpd.core.table import words_of
from genpd.sources.frames import read_image

#: Words that say so wherever they stand in the name of a series, a video or a topic.
PLAIN = {
    "depth": r"depths?|depthmaps?|disparit(?:y|ies)",
    "labels": r"labels?|labelids|semantics?|semseg|segmentations?|segmentation\w+|panoptic|\w*annot|annotations?"
    r"|gtfine|gtcoarse|groundtruth|(?:class|instance)gt|segmaps?|segm|instanceids",
    "masks": r"masks?|masked",
    "a view from above": r"bev|topdown|topview|birds?(?:eye)?view|birds?eye|routemap",
    "optical flow": r"opticalflow|optflow|sceneflow",
    "surface normals": r"surfacenormals?|normalmaps?",
}
#: Words that say so only with nothing else, as `seg_front` does, and `seg_01` or `traffic_flow` do not.
DOUBTFUL = {
    "depth": r"disp|lidar|confidence",
    "labels": r"seg|sem|gt|instances?|label(?:l?ed)",
    "optical flow": r"flow",
    "surface normals": r"normals",
}
FILLER = re.compile(
    r"front|rear|back|left|right|cent(?:er|re)|cam(?:era)?\d*|images?|imgs?|data|maps?|raw|rect|colou?r|rgb|png|full"
    r"|train|val|test|class|frames?|ids?|vis|forward|backward"
)
COMPOUNDS = re.compile(
    r"\b(?:top|birds?|bird s|optical|scene|ground|route|surface|normal|gt) "
    r"(?:down|view|eye|flow|truth|map|normals?|fine|coarse)(?: view)?"
)
LOSSY_SUFFIXES = (".jpg", ".jpeg")
LABEL_BYTES_SHARE, HEADER_BYTES = 0.25, 2048  # of the raw size, which no camera's lossless picture gets under
MAX_CLASSES = 64
MIN_FLAT_SHARE = 0.6


@lru_cache(1024)
def modality_from_name(name: str, is_whole: bool = False) -> str | None:
    """Return what a name says that pictures are, unless that is a camera's.

    Args:
        name: Of a series, a folder, a video or a topic.
        is_whole: Believe it only if it says nothing else. `labelled_drives` may be a folder of cameras.
    """
    spaced = " ".join(words_of(re.sub(r"(?<=[a-z]{4})(?=\d)", " ", name)))
    joined = COMPOUNDS.sub(lambda match: match[0].replace(" ", ""), spaced)
    words = [word for word in joined.split() if not FILLER.fullmatch(word)]
    meant = [_meaning(word, is_alone=False) for word in words if not word.isdecimal()]
    if any(meant) and (all(meant) or not is_whole):
        return next(filter(None, meant))
    meant = [_meaning(word, is_alone=True) for word in words]
    return meant[0] if meant and all(meant) else None


def modality_from_twins(name: str, twins: Iterable[str], is_inner: bool) -> str | None:
    """Return what a name says that pictures are, given those that stand in its place in the paths of like series.

    Args:
        name: Such as `town_#_seg`, which says labels beside `town_#`.
        twins: The other names.
        is_inner: Whether the paths go on alike below it. Then `lane_masks` says masks beside any plain name.
    """
    words = words_of(name)
    for twin in twins if any(_meaning(word, is_alone=True) for word in words) else ():
        shared = words_of(twin)
        rest = " ".join(word for word in words if word not in shared)
        is_plainer = all(word in words or FILLER.fullmatch(word) for word in shared)
        if (is_plainer or is_inner) and not modality_from_name(twin) and (what := modality_from_name(rest)):
            return what
    return None


def modality_from_pixels(path: Path) -> str | None:
    """Return `labels` for a picture of a few flat colours, and `depth` for one channel of 16 bits or more."""
    if path.suffix.lower() in LOSSY_SUFFIXES:
        return None
    from PIL import Image  # which a vehicle does without

    try:
        with Image.open(path) as header:
            if header.mode.startswith(("I", "F")):
                return "depth"
            raw_bytes = header.width * header.height * len(header.getbands())
            if header.format == "PNG" and path.stat().st_size > LABEL_BYTES_SHARE * raw_bytes + HEADER_BYTES:
                return None
        image = read_image(path)
    except (OSError, InputError, Image.DecompressionBombError):
        return None  # reading its frames will say what is wrong
    colours = image[:: 1 + len(image) // 128].astype(np.int64) @ (1 << 32, 1 << 16, 1)
    is_flat = np.mean(colours[:, 1:] == colours[:, :-1]) >= MIN_FLAT_SHARE
    return "labels" if is_flat and 1 < len(np.unique(colours)) <= MAX_CLASSES else None


def not_a_camera(place: object, what: str, advice: str = "Name it alone to read it all the same.") -> str:
    """Word the reason for leaving something out."""
    return f"{place} holds {what}, not a camera's pictures. {advice}"


@lru_cache(1024)
def _meaning(word: str, is_alone: bool) -> str | None:
    patterns = [*PLAIN.items(), *(DOUBTFUL.items() if is_alone else ())]
    return next((what for what, pattern in patterns if re.fullmatch(pattern, word)), None)
