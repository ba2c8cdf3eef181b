"""MCAP, read record by record: neither its index, nor its end, nor another topic's schema is needed."""

import io
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2.storage_mcap import decompress

from genpd.sources.bags.compression import ZstdError, unpacked_file
from genpd.sources.bags.storage import Message, Storage, Topic

MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK, DATA_END = 0x02, 0x03, 0x04, 0x05, 0x06, 0x0F
RECORD, MESSAGE_HEAD, CHUNK_HEAD = struct.Struct("<BQ"), struct.Struct("<HIQQ"), struct.Struct("<QQQI")
DAMAGE = (ReaderError, ZstdError, RuntimeError, struct.error, ValueError, EOFError)  # LZ4 raises RuntimeError


class McapStorage(Storage):
    """A message's place is its record's or its chunk's offset in the file, then its bytes' span in that."""

    repair = "Copy it again, or save what is left with `mcap recover {} -o new.mcap`."
    _cached: tuple[int, memoryview] | None = None

    def scan(self, is_wanted: Callable[[Topic], bool]) -> Iterator[Message]:
        schemas: dict[int, tuple[str, str]] = {}
        wanted: dict[int, Topic] = {}
        self.topics = []
        for offset, records in self._blocks():
            try:
                for code, start, end in _spans(records):
                    if code == MESSAGE:
                        channel, _, logged_ns, _ = MESSAGE_HEAD.unpack_from(records, start)
                        if topic := wanted.get(channel):
                            start += MESSAGE_HEAD.size
                            yield Message(topic, logged_ns, (offset, start, end), records[start:end])
                    elif code == SCHEMA:
                        name, _, definition = _strings(records[start + 2 : end], 3)
                        schemas[struct.unpack_from("<H", records, start)[0]] = _ros2_name(name), definition
                    elif code == CHANNEL:
                        channel, schema = struct.unpack_from("<HH", records, start)
                        name, encoding = _strings(records[start + 4 : end], 2)
                        self.topics.append(topic := Topic(name, *schemas.get(schema, ("", "")), encoding))
                        if is_wanted(topic):
                            wanted[channel] = topic
            except struct.error:
                self.damage = self.complaint("has a damaged record")

    def read(self, place: tuple[int, int, int]) -> memoryview:
        offset, start, end = place
        if self._cached is None or self._cached[0] != offset:
            try:
                with unpacked_file(self.path).open("rb") as file:
                    file.seek(offset)
                    self._cached = offset, _read_block(file)
            except (OSError, *DAMAGE) as error:
                raise self.unreadable(error) from error
        return self._cached[1][start:end]

    def close(self) -> None:
        self._cached = None

    def _blocks(self) -> Iterator[tuple[int, memoryview]]:
        """Yield each chunk's records, and each record outside a chunk, with its offset."""
        try:
            with unpacked_file(self.path).open("rb") as file:
                if file.read(len(MAGIC)) != MAGIC:
                    raise self.unreadable("it does not start as MCAP does")
                size_bytes, offset = file.seek(0, io.SEEK_END), len(MAGIC)
                while offset + RECORD.size <= size_bytes:
                    file.seek(offset)
                    code, length = RECORD.unpack(file.read(RECORD.size))
                    if code in (DATA_END, FOOTER):
                        return
                    if not code or offset + RECORD.size + length > size_bytes:
                        break
                    if SCHEMA <= code <= CHUNK:
                        file.seek(offset)
                        try:
                            yield offset, _read_block(file)
                        except DAMAGE as error:
                            self.damage = self.complaint(f"has a damaged chunk ({str(error).rstrip('.')})")
                    offset += RECORD.size + length
        except OSError as error:
            raise self.unreadable(error.strerror) from error
        self.damage = self.complaint("is cut short, as by a loss of power")


def _read_block(file: BinaryIO) -> memoryview:
    code, length = RECORD.unpack(head := file.read(RECORD.size))
    if code != CHUNK:
        return memoryview(head + file.read(length))
    _, _, size_bytes, checksum = CHUNK_HEAD.unpack(file.read(CHUNK_HEAD.size))
    compression = file.read(min(length, struct.unpack("<I", file.read(4))[0])).decode()
    packed = file.read(min(length, struct.unpack("<Q", file.read(8))[0]))
    return memoryview(decompress(packed, compression, size_bytes, checksum))


def _spans(records: memoryview) -> Iterator[tuple[int, int, int]]:
    end = 0
    while end < len(records):
        code, length = RECORD.unpack_from(records, end)
        start, end = end + RECORD.size, end + RECORD.size + length
        yield code, start, end


def _strings(data: memoryview, count: int) -> list[str]:
    texts = []
    for _ in range(count):
        end = 4 + struct.unpack_from("<I", data)[0]
        texts.append(bytes(data[4:end]).decode(errors="replace"))
        data = data[end:]
    return texts


def _ros2_name(name: str) -> str:
    return name.replace("/", "/msg/") if name.count("/") == 1 else name
