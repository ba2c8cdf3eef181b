"""A run's folder: `run.json`, and a journal that survives a kill and that processes can share."""

import json
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from genpd.core.errors import InputError
from genpd.core.files import digest_of, read_versioned_json, write_json
from genpd.runs.identity import CONTENTS, UNKNOWN, changes, library_versions

RUN_FILE = "run.json"
RUN_FORMAT = 2  # in format 1, `config` has no `contents`
#: What commands write. A folder that has one of these and no `run.json` is the user's, and is left alone.
OUTPUTS = (
    "*.safetensors",
    "model.json",
    "architecture.json",
    "config.yml",
    "report.html",
    "errors.txt",
    "summary.csv",
    "clips.csv",
    "frames.csv",
    "events.csv",
    "episodes.csv",
    "paths.csv",
    "tolerance.csv",
    "bands.csv",
    "segments.csv",
    "delay.csv",
    "steps.csv",
    "drives.csv",
    "pairs.csv",
    "paper",
    "*.ckpt",
    "journal",
    "samples",
    "rollouts",
    "resume",
)

Record = dict[str, Any]


def default_folder(parent: str, command: str, config: Mapping[str, Any]) -> Path:
    """Return the folder of a run without `--out`."""
    return Path(parent) / f"{command}-{digest_of(config)}"


class RunFolder:
    """Where a run keeps its configuration and results.

    The journal is the record; tables and pages are made from it. Each process appends JSON lines to a file of its
    own, so processes need no lock, and a line torn by a kill is never continued.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal = path / "journal" / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"

    def read_card(self) -> Record:
        """Return the content of `run.json`."""
        if not (self.path / RUN_FILE).is_file():
            raise InputError(f"{self.path} has no {RUN_FILE}. Give a folder that genpd wrote with --out.")
        return read_versioned_json(self.path / RUN_FILE, RUN_FORMAT)

    def update_card(self, **entries: Any) -> None:
        write_json(self.path / RUN_FILE, self.read_card() | entries)

    @contextmanager
    def claim(
        self, command: str, config: Mapping[str, Any], adopts: Callable[[Record], bool] | None = None, **entries: Any
    ) -> Iterator[None]:
        """Hold the folder for one run: a new one, or one with the same configuration, which resumes.

        Args:
            command: The command that writes it.
            config: All that decides the results, from `identify`.
            adopts: Given the `config` of a format 1 run, whose code is unknown, tells whether to continue it.
            **entries: More for `run.json`, which may differ on resuming.
        """
        try:
            with suppress(FileNotFoundError):
                self.path.stat()  # names a loop of links as one
            os.path.realpath(self.path).encode()  # safetensors and W&B take no other path
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock")
            lock.acquire(blocking=False)
        except UnicodeEncodeError as error:
            raise InputError(f"The full path of {self.path} is not valid UTF-8. Choose another --out.") from error
        except Timeout as error:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or choose another --out.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from error
        try:
            self._begin(command, json.loads(json.dumps(config)), adopts)
            self.update_card(**entries)
            yield
        finally:
            lock.release()

    def append(self, kind: str, record: Mapping[str, Any]) -> None:
        """Add a record to the journal, at once."""
        self._journal.parent.mkdir(exist_ok=True)
        with self._journal.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps({"kind": kind, **record}) + "\n")

    def records(self, kind: str) -> Iterator[Record]:
        """Yield every process's records of one kind, the oldest run's first."""
        start = json.dumps({"kind": kind})[:-1]
        for path in sorted(self.path.glob("journal/*.jsonl")):
            with path.open(encoding="utf-8", errors="replace") as stream:
                for line in stream:
                    if line.startswith(start):
                        with suppress(json.JSONDecodeError):  # torn by a kill or a full disk; resuming redoes it
                            record = json.loads(line)  # each line has its own copies of the keys, half of its size
                            yield {sys.intern(key): value for key, value in record.items() if key != "kind"}

    def _begin(self, command: str, config: Record, adopts: Callable[[Record], bool] | None) -> None:
        if (self.path / RUN_FILE).exists():
            card = self.read_card()
            if card["command"] != command:
                raise InputError(f"{self.path} holds a run of `{card['command']}`. Choose another --out.")
            if card["format_version"] == 1 and adopts and adopts(card["config"]):
                self.update_card(format_version=RUN_FORMAT, config=config, versions=library_versions())
            elif changed := changes(card["config"], config):
                raise InputError(f"{self.path} holds a different run ({changed}). Choose another --out.")
            elif learned := {name: new for name, new in config.get(CONTENTS, {}).items() if new != UNKNOWN}:
                self.update_card(config=config | {CONTENTS: card["config"][CONTENTS] | learned})
            return
        if taken := [path.name for pattern in OUTPUTS for path in self.path.glob(pattern)]:
            raise InputError(f"{self.path} holds {taken[0]}, which is not from a genpd run. Choose another --out.")
        card = {"format_version": RUN_FORMAT, "command": command, "id": uuid.uuid4().hex[:12], "config": config}
        write_json(self.path / RUN_FILE, card | {"seed": config.get("seed"), "versions": library_versions()})
