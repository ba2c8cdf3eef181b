"""The strategies on recorded traces, pooled and by band of link rate, for the tables in docs/simulation.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from genpd import cli
from genpd.reporting.simulation import ALL, SimulationResults
from genpd.reporting.tables import Row
from genpd.runs.run_folder import RunFolder

#: What warpnet, the codecs and the true masks cost at 512x320 on two cores. Stated, so that the tables repeat exactly.
COSTS = ["--compute=paper", "--compute.predict_ms=20", "--compute.codec_ms=2", "--compute.draw_ms=3"]
MEASURES = {"mad": "{:.1f}", "age_p95_ms": "{:.0f}", "recovered": "{}", "uplink_mbps": "{:.2f}"}


def print_rows(where: str, rows: Sequence[Row]) -> None:
    """Print a line of a Markdown table for each measure, with a cell for each strategy."""
    counts = f"{rows[0]['frames']} frames, {rows[0]['events']} objects"
    for measure, spelling in MEASURES.items():
        print(f"| {measure}, {where} ({counts}) | {' | '.join(spelling.format(row[measure]) for row in rows)} |")


def main() -> int:
    """Simulate, or resume, and print the table. Any other argument goes to `genpd simulate`."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True)
    args, options = parser.parse_known_args()
    if status := cli.main(["simulate", *COSTS, "--metrics=mad", *options, f"--out={args.out}"]):
        return status
    results = SimulationResults([RunFolder(args.out)])
    print(f"| | {' | '.join(results.strategies)} |\n{'|---' * (1 + len(results.strategies))}|")
    print_rows("all", results.pooled())
    bands = results.bands(ALL)
    for band in dict.fromkeys(row["band_mbps"] for row in bands):
        print_rows(f"{band} Mbps", [row for row in bands if row["band_mbps"] == band])
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
