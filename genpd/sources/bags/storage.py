"""What the files of all bag formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from genpd.core.errors import InputError


class Topic(NamedTuple):
    """A topic.

    Attributes:
        name: Such as `/camera/image`.
        type: In ROS 2's spelling, as `sensor_msgs/msg/Image`.
        definition: The type's text, if the bag holds it.
        encoding: `cdr`, `ros1`, or one that is not read.
    """

    name: str
    type: str
    definition: str
    encoding: str


class Message(NamedTuple):
    """A message's bytes, and the place from which its file can read them again."""

    topic: Topic
    logged_ns: int
    place: Any
    data: bytes | memoryview


class Storage(ABC):
    """One file of a bag. It is opened on use, and never parses a message.

    Attributes:
        path: The file.
        topics: Those that the last scan met.
        damage: What the last scan could not read, with the way to mend it.
    """

    #: How to mend a file of this format; `{}` stands for its name.
    repair: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: list[Topic] = []
        self.damage: str | None = None

    @abstractmethod
    def scan(self, is_wanted: Callable[[Topic], bool]) -> Iterator[Message]:
        """Yield the sound messages of some topics, in the order of recording.

        Raises:
            InputError: If the file cannot be opened.
        """

    @abstractmethod
    def read(self, place: Any) -> bytes | memoryview:
        """Return a message's bytes again. Reading forwards is cheapest."""

    @abstractmethod
    def close(self) -> None:
        """Release the file."""

    def complaint(self, problem: str) -> str:
        """Word a problem with this file, and its repair."""
        return f"{self.path} {problem}. {self.repair.format(self.path.name)}"

    def unreadable(self, cause: object) -> InputError:
        """Return the error for a file that cannot be opened."""
        return InputError(self.complaint(f"is not a readable bag ({str(cause).rstrip('.')})"))
