"""How fast `genpd simulate` runs one strategy, how its memory grows with the drive, and how fast a long trace loads."""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np

import genpd.jobs.simulate  # noqa: F401  (so that no run pays for importing it)
from genpd import cli
from genpd.runs.run_folder import RunFolder
from genpd.simulation.traces import load_trace

TRACE_HOURS, TRACE_STEP_S = 18, 0.1


def time_strategy(strategy: str, seconds: int, out: Path) -> None:
    """Print one run's row. It is timed whole, with its scoring, video and report; only imports are left out."""
    scene = ["--data.scenes", "1", "--data.scene_seconds", str(seconds), "--offsets", "1"]
    started_s = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
        status = cli.main(["simulate", "--strategy", strategy, *scene, "--out", str(out)])
    wall_s = time.perf_counter() - started_s
    if status:
        raise SystemExit(messages.getvalue())
    (episode,) = RunFolder(out).records("episode")
    memory_gib = episode.get("peak_ram_gib") or episode["peak_vram_gib"]
    print(f"| `{strategy}` | {seconds} s | {wall_s:.1f} s | {seconds / wall_s:.2f} | {memory_gib:.2f} GiB |")


def time_trace(path: Path) -> None:
    """Print how long a trace as long as the paper's takes to load."""
    times_s = np.arange(0, TRACE_HOURS * 3600, TRACE_STEP_S)
    rates_mbps = np.random.default_rng(0).lognormal(1, 2, len(times_s))
    np.savetxt(path, np.column_stack([times_s, rates_mbps]), "%.3f", ",", header="time_s,uplink_mbps", comments="")
    started_s = time.perf_counter()
    trace = load_trace(str(path))
    print(
        f"{trace.duration_s / 3600:.0f} hours in {len(times_s):,} rows load in {time.perf_counter() - started_s:.2f} s"
    )


def main() -> None:
    """Run each strategy on drives of each length, the shortest first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", nargs="+", default=["agents", "adaptive_predict"])
    parser.add_argument("--seconds", nargs="+", type=int, default=[6, 60])
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        print("| Strategy | Drive | Takes | Times real time | Peak memory |\n|---|---|---|---|---|")
        for seconds in sorted(args.seconds):
            for strategy in args.strategy:
                time_strategy(strategy, seconds, Path(folder, f"{strategy}_{seconds}"))
        time_trace(Path(folder, "trace.csv"))


if __name__ == "__main__":
    main()
