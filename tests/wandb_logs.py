"""Reading what W&B logged offline."""

import json
import struct
from pathlib import Path

from wandb.proto import wandb_internal_pb2


def records(log):
    """Read W&B's log, which is LevelDB's: 32 KiB blocks of fragments, each behind a 7-byte header."""
    position, pending = 7, b""
    while position + 7 <= len(log):
        length, kind = struct.unpack_from("<HB", log, position + 4)
        pending += log[position + 7 : position + 7 + length]
        position += 7 + length
        if -position % 32768 < 7:
            position += -position % 32768
        if kind in (1, 4):  # whole, or the last fragment
            yield wandb_internal_pb2.Record.FromString(pending)
            pending = b""


def offline_runs(folder):
    """Return each offline run's record and its logged rows, by its name."""
    runs = {}
    for path in Path(folder).glob("wandb/offline-run-*/*.wandb"):
        rows = []
        for record in records(path.read_bytes()):
            if record.HasField("run"):
                runs[record.run.display_name] = record.run, rows
            rows += [{(item.key or item.nested_key[0]): json.loads(item.value_json) for item in record.history.item}]
    return runs
