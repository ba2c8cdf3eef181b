"""ROS 1's `.bag`."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from rosbags.rosbag1 import Reader, ReaderError

from genpd.sources.bags.storage import Message, Storage, Topic

#: What `rosbags` and its decompressors raise for damage.
DAMAGE = (ReaderError, OSError, struct.error, AssertionError, RuntimeError, ValueError, KeyError, IndexError, EOFError)
MAX_READ_AHEAD = 32  # messages; past this, seeking is cheaper

Place = tuple[int, int]


class Ros1Storage(Storage):
    """A message's place is its connection, and its number among that connection's messages."""

    repair = "Copy it again, or mend its index with `rosbag reindex {}`."
    _reader: Reader | None = None

    def scan(self, is_wanted: Callable[[Topic], bool]) -> Iterator[Message]:
        with closing(self._open()) as reader:
            topics = {one.id: Topic(one.topic, one.msgtype, one.msgdef.data, "ros1") for one in reader.connections}
            self.topics = list(topics.values())
            wanted, counts = [one for one in reader.connections if is_wanted(topics[one.id])], Counter[int]()
            try:
                for connection, logged_ns, data in reader.messages(wanted) if wanted else ():
                    yield Message(topics[connection.id], logged_ns, (connection.id, counts[connection.id]), data)
                    counts[connection.id] += 1
            except DAMAGE as error:
                self.damage = self.complaint(f"is damaged ({error})")

    def read(self, place: Place) -> bytes:
        if self._reader is None:
            self._reader, self._next = self._open(), (-1, 0)
        key, number = place
        if key != self._next[0] or not 0 <= number - self._next[1] <= MAX_READ_AHEAD:
            entries, first = self._reader.indexes[key], number
            while first and entries[first - 1].time == entries[number].time:
                first -= 1
            connections = [one for one in self._reader.connections if one.id == key]
            self._messages, self._next = self._reader.messages(connections, start=entries[number].time), (key, first)
        try:
            _, _, data = next(islice(self._messages, number - self._next[1], None))
        except DAMAGE as error:
            self.close()
            raise self.unreadable(error) from error
        self._next = key, number + 1
        return data

    def close(self) -> None:
        self.__dict__.pop("_messages", None)
        if self._reader:
            self._reader.close()
            self._reader = None

    def _open(self) -> Reader:
        try:
            reader = Reader(self.path)
            reader.open()
        except DAMAGE as error:
            raise self.unreadable(error) from error
        return reader
