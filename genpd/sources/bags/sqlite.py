"""ROS 2's `.db3`."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property

from genpd.sources.bags.compression import unpacked_file
from genpd.sources.bags.storage import Message, Storage, Topic


class SqliteStorage(Storage):
    """A message's place is its row."""

    repair = "Copy it again, or save what is left with `sqlite3 {} .recover | sqlite3 new.db3`."

    def scan(self, is_wanted: Callable[[Topic], bool]) -> Iterator[Message]:
        try:
            database = self._connect()
            topics = _read_topics(database)
        except sqlite3.Error as error:
            raise self.unreadable(error) from error
        self.topics = list(topics.values())
        ids = ",".join(str(int(key)) for key, topic in topics.items() if is_wanted(topic))
        query = f"SELECT topic_id, timestamp, id, data FROM messages WHERE topic_id IN ({ids}) ORDER BY id"
        with closing(database):
            try:
                for key, logged_ns, row, data in database.execute(query):
                    yield Message(topics[key], logged_ns, row, data or b"")
            except sqlite3.Error as error:
                self.damage = self.complaint(f"is cut short or damaged ({error})")

    def read(self, place: int) -> bytes:
        try:
            return self._database.execute("SELECT data FROM messages WHERE id = ?", [place]).fetchone()[0]
        except (sqlite3.Error, TypeError) as error:
            raise self.unreadable(error) from error

    def close(self) -> None:
        if database := self.__dict__.pop("_database", None):
            database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        path = unpacked_file(self.path).absolute()
        journal = path.with_name(f"{path.name}-wal")  # where a recorder that was killed left its last messages
        mode = "mode=ro" if journal.is_file() and journal.stat().st_size else "immutable=1"
        database = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # which reads a file that is shorter than its header says
        return database


def _read_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        definitions = dict(database.execute("SELECT topic_type, encoded_message_definition FROM message_definitions"))
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {key: Topic(name, kind, definitions.get(kind) or "", encoding) for key, name, kind, encoding in rows}
