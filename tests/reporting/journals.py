"""Run folders with made-up scores, in the journal's format."""

import html
import re
from pathlib import Path

from genpd.core.files import write_json
from genpd.runs.run_folder import RunFolder
from tests.footage import read_csv

STALE = [4.0 * step for step in range(1, 9)]


def new_run(name, command, config, **card):
    shared = {
        "sources": ["footage"],
        "device": "CPU",
        "seed": 0,
        "data": {"context": 9, "horizon": 8, "stretch": False},
    }
    card |= {"format_version": 1, "command": command, "id": str(name), "config": shared | config, "attempt": "a"}
    write_json(Path(name, "run.json"), card)
    return RunFolder(Path(name))


def clip(model, index, share=1.0, **more):
    """One of 3 clips of a drive. Each is harder than the one before, and `share` is of the stale frame's error."""
    errors = [error * share * (1 + index / 4) for error in STALE]
    row = {"model": model, "resolution": "64x40", "drive": f"d{index // 3}", "start": 17 * (index % 3)}
    row |= {"mad": sum(errors) / 8} | {f"mad_{step}": error for step, error in enumerate(errors, start=1)}
    row |= {"rollout_s": 0.001, "drive_id": row["drive"], "fps": 15, "context": 9, "horizon": 8, "stretch": False}
    return row | more


def evaluation(name, models, planned=12, scored=None, failed=(), **config):
    """`models` maps a name to `clip`'s arguments, or to a function of the index that gives them."""
    models = {"persistence": {}, **models}
    config |= {"models": {model: {} for model in models}, "resolutions": ["64x40"]}
    run = new_run(name, "evaluate", config, clips=planned, clips_available=planned, drives=4, rates=["15"])
    for model, more in models.items():
        for index in range((scored or {}).get(model, planned)):
            run.append("clip", clip(model, index, **(more(index) if callable(more) else more)))
    for model in failed:
        failure = {"model": model, "resolution": "64x40", "message": "Try `less`.", "is_input_error": False}
        run.append("failure", {"attempt": "a", "failure": failure})
    return run


def simulation(name, mads, episodes=6, trace="link", delay_ms=20, srts=None, rates=None, planned=None, **frame):
    """`mads` and `srts` are by strategy. Each episode has a drive of its own, and a rate from `rates`."""
    config = {"strategies": list(mads), "models": {}, "detector": "true masks", "resolution": "64x40"}
    config |= {"link": {"delay_ms": delay_ms}, "compute": {"table": "free"}, "max_age_ms": 1000}
    run = new_run(name, "simulate", config, episodes=planned or episodes, clips=episodes, notes=[])
    whole = {"rates_mbps": [140, 0], "duration_s": 60, "mean_mbps": 70, "notes": []}
    run.append("trace", {"name": trace, "is_paper_gap": trace == "paper_gap", **whole})
    for index in range(episodes):
        take, rate = {"take": f"t{index}"}, (rates or [1] * episodes)[index]
        for strategy, mad in mads.items():
            row = {"frame": 0, "segment": 0, "time_s": 0, "link_mbps": rate, "received_age_ms": 50, "age_ms": 50}
            row |= {"frozen": 0, "mad": mad * (1 + index / 10), "mse": 9.0, "uplink_bytes": 10, **frame}
            run.append("segment", take | {"strategy": strategy, "frames": [row] * 10})
            for outcome, srt_ms in (srts or {}).get(strategy, ()):
                event = {"strategy": strategy, "link_mbps": rate, "outcome": outcome, "srt_ms": srt_ms}
                run.append("event", take | event | {"recovered": int(outcome == "shown" and srt_ms <= 250)})
        key = {"trace": trace, "drive": f"d{index}", "start": 0, "offset_s": index, "trace_id": trace}
        run.append("episode", take | key | {"drive_id": f"d{index}", "frames": 10, "fps": 10, "seconds": 1})
    return run


def rows_of(name, *keys):
    """Return a table of the report in `out`, by the values of its `keys`."""
    return {" ".join(row[key] for key in keys): row for row in read_csv(Path("out", name))}


def page_text():
    source = re.sub(r"(?s)<(style|script|svg|pre)\b.*?</\1>", "", Path("out/report.html").read_text())
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", source)).split())
