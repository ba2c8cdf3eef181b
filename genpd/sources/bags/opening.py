"""Which files make one bag, and which of its topics are cameras."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from genpd.core.errors import InputError
from genpd.sources.bags import images
from genpd.sources.bags.drive import BagDrive, CameraTopic
from genpd.sources.bags.mcap import McapStorage
from genpd.sources.bags.messages import ENCODINGS, parse, stamp_ns
from genpd.sources.bags.ros1 import Ros1Storage
from genpd.sources.bags.sqlite import SqliteStorage
from genpd.sources.bags.storage import Message, Storage, Topic
from genpd.sources.bags.video import VideoTopic
from genpd.sources.drive import Skipped
from genpd.sources.footage import Footage
from genpd.sources.journeys import follows
from genpd.sources.modality import modality_from_name, not_a_camera

ALL = "all"
PART = re.compile(r"(?P<stem>.*?)(?:_\d{4}(?:-\d\d){5})?_(?P<number>\d+)(?P<suffix>\.[a-z].*)", re.IGNORECASE)
LISTED_PART = re.compile(r"^\s*- +['\"]?(?:[^\s'\":]*/)?([^\s'\":/]+\.(?:db3|mcap)(?:\.zstd)?)['\"]?\s*$", re.MULTILINE)
PICTORIAL = re.compile(r"Image|Video|theora|FFMPEG")
ENOUGH_TO_REFUSE = 100  # pictures of a second camera, by when any others have shown themselves


def add_bags(
    footage: Footage, files: Sequence[Path], names: Mapping[Path, str], folder_name: str | None, topic: str | None
) -> None:
    """Add the cameras of the bag files of one folder.

    Args:
        footage: Where they go.
        files: The files.
        names: What each is called, if it is a bag of its own.
        folder_name: What the folder is called, if all of it was asked for.
        topic: The camera's topic, `all`, or None for the only one.
    """
    folder = files[0].parent
    files = [file for file in files if file.with_suffix("") not in files]  # less the packed twins of plain ones
    ros2 = sorted((file for file in files if _storage(file) is not Ros1Storage), key=_part_number)
    if ros2 and folder_name is not None and (folder / "metadata.yaml").is_file():
        bag = _Bag(folder, folder_name, topic)
        for file in ros2:
            bag.scan(file)
        bag.damage += _missing_parts(folder)
        bag.add_to(footage)
        files = [file for file in files if file not in ros2]
    for bag in _joined(files, names, topic):
        bag.add_to(footage)


class _Bag:
    """What scans of a bag's files found."""

    def __init__(self, path: Path, name: str, topic: str | None) -> None:
        self.path, self.name, self.asked = path, name, topic
        self.parts: list[Storage] = []
        self.cameras: dict[str, CameraTopic] = {}
        self.others: dict[str, str] = {}  # why each is no camera
        self.damage: list[str] = []
        self.is_refused = False

    def scan(self, file: Path) -> None:
        if self.is_refused:
            return
        part = _storage(file)(file)
        try:
            for message in part.scan(self._is_wanted):
                self._add(part, message)
                if self.is_refused:
                    break
        except InputError as error:
            self.damage.append(str(error))
            return
        self.parts.append(part)
        self.damage += filter(None, [part.damage])

    def is_continued_by(self, file: Path) -> bool:
        part, ends_ns = _storage(file)(file), [one.times_ns[-1][1] for one in self.cameras.values() if one.times_ns]
        with suppress(InputError):
            for message in islice(part.scan(self._is_wanted), 1) if ends_ns else ():
                return message.logged_ns >= min(ends_ns) and follows(max(ends_ns) / 1e9, message.logged_ns / 1e9)
        return False

    def add_to(self, footage: Footage) -> None:
        cameras = self._sound_cameras()
        footage.skipped += [Skipped(self.name, reason, is_damage=True) for reason in self.damage]
        if problem := self._problem(cameras):
            if cameras or not self.damage:  # else the damage is the cause
                footage.skipped.append(Skipped(self.name, problem, is_damage=True))
            return
        for topic, reason in sorted(self._left_out(cameras).items()):
            footage.skipped.append(Skipped(self.name + _slashed(topic), reason))
        for topic, camera in cameras.items():
            name = self.name + _slashed(topic) * (len(cameras) > 1)
            footage.add(name, partial(BagDrive, self.path, name, self.parts, camera))
            if camera.unsound:
                reason = f"{camera.unsound} messages on {topic} of {self.path} are corrupt. Copy the bag again."
                footage.skipped.append(Skipped(name, reason, is_damage=True))

    def _is_wanted(self, topic: Topic) -> bool:
        is_asked = self.asked in (None, ALL) or topic.name.strip("/") == str(self.asked).strip("/")
        if not (is_asked and topic.type in images.TYPES and topic.encoding in ENCODINGS):
            return False
        if self.asked in (None, ALL) and (what := modality_from_name(topic.name)):
            advice = f"`data.topic` {topic.name} reads it all the same." if what != "depth" else ""
            self.others[topic.name] = not_a_camera(f"{topic.name} of {self.path}", what, advice).strip()
        return topic.name not in self.others

    def _add(self, part: Storage, message: Message) -> None:
        topic = message.topic
        if topic.name in self.others:
            return
        camera = self.cameras.setdefault(topic.name, CameraTopic(topic))
        try:
            fields = parse(topic, message.data)
        except InputError:
            camera.unsound += 1
            return
        if not camera.places and not camera.video:
            if problem := images.why_unreadable(topic.type, fields):
                self.others[topic.name] = f"{topic.name} of {self.path} {problem}"
                return
            if codec := images.video_codec(fields):
                camera.video = VideoTopic(codec)
        if camera.video is None or camera.video.add(fields.data.tobytes()):
            camera.places.append((part, message.place))
            camera.times_ns.append((stamp_ns(fields), message.logged_ns))
        if self.asked is None and len(camera.places) == ENOUGH_TO_REFUSE:
            self.is_refused = len(self._sound_cameras()) > 1

    def _sound_cameras(self) -> dict[str, CameraTopic]:
        """Return the topics with pictures, less `NAME/compressed` beside `NAME`."""
        found = {topic for topic, camera in self.cameras.items() if camera.places}
        return {topic: self.cameras[topic] for topic in sorted(found) if topic.rpartition("/")[0] not in found}

    def _left_out(self, cameras: Mapping[str, CameraTopic]) -> dict[str, str]:
        """Say why each other topic that may hold pictures is not read."""
        reasons = {}
        for topic in (topic for part in self.parts for topic in part.topics if PICTORIAL.search(topic.type)):
            camera = self.cameras.get(topic.name)
            if topic.type not in images.TYPES or topic.encoding not in ENCODINGS:
                why = f"is {topic.type} in {topic.encoding}, which is not read. Convert it to a CompressedImage of ROS."
            elif camera is None and self.asked not in (None, ALL):
                why = f"is not the topic asked for. `data.topic` {topic.name} reads it."
            elif camera and camera.places:
                why = f"repeats another topic. `data.topic` {topic.name} reads it instead."
            elif camera and camera.video:
                why = "is H.264 or H.265 with no keyframe and parameter sets. Have the encoder repeat them."
            else:
                why = "has no sound message. Record it again."
            reasons[topic.name] = f"{topic.name} of {self.path} {why}"
        return {topic: reason for topic, reason in (reasons | self.others).items() if topic not in cameras}

    def _problem(self, cameras: Mapping[str, CameraTopic]) -> str | None:
        if len(cameras) > 1 and self.asked is None:
            return f"{self.path} has the image topics {', '.join(cameras)}. Choose one, or all, with `data.topic`."
        if cameras:
            return None
        reasons = self._left_out(cameras)
        asked = [reason for topic, reason in reasons.items() if topic.strip("/") == str(self.asked).strip("/")]
        if asked or (reasons and self.asked in (None, ALL)):
            return " ".join(asked or reasons.values())
        if reasons:
            return f"{self.path} has the image topics {', '.join(reasons)}. Choose one with `data.topic`."
        return f"{self.path} has no Image, CompressedImage or video topic. Record one, or move the bag away."


def _joined(files: Sequence[Path], names: Mapping[Path, str], topic: str | None) -> Iterator[_Bag]:
    """Scan files that no `metadata.yaml` groups. Numbered ones that follow each other in time are one bag."""
    numbered = defaultdict(list)
    for file in sorted(files):
        match = PART.fullmatch(file.name)
        numbered[match["stem"] + "_#" if match else file.name].append(file)
    for group in numbered.values():
        bag = None
        for file in sorted(group, key=_part_number):
            if bag is None or not (bag.is_refused or bag.is_continued_by(file)):
                yield from filter(None, [bag])
                bag = _Bag(file, names[file], topic)
            bag.scan(file)
        yield from filter(None, [bag])


def _missing_parts(folder: Path) -> list[str]:
    try:
        listed = LISTED_PART.findall((folder / "metadata.yaml").read_text("utf-8", "replace"))
    except OSError:
        return []
    missing = [
        name for name in listed if not ((folder / name).exists() or (folder / name.removesuffix(".zstd")).exists())
    ]
    return [f"{folder / name} is missing, though its bag lists it. Copy it again." for name in missing]


def _storage(file: Path) -> type[Storage]:
    name = re.sub(r"\.(?:zstd?|active)$", "", file.name.lower())
    return {".bag": Ros1Storage, ".db3": SqliteStorage, ".mcap": McapStorage}[name[name.rindex(".") :]]


def _part_number(file: Path) -> tuple[int, str]:
    match = PART.fullmatch(file.name)
    return int(match["number"]) if match else 0, file.name


def _slashed(topic: str) -> str:
    return "/" + topic.lstrip("/")
