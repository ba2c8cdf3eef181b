"""The strategies on recorded traces, pooled and by band of link rate, for the tables in docs/simulation.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from genpd import cli
from genpd.reporting.simulation import ALL, Outages
from genpd.reporting.simulation_page import HEADLINE
from genpd.reporting.tables import Column, Row, Table
from genpd.runs.run_folder import RunFolder

#: What warpnet, the codecs and the true masks cost at 512x320 on two cores. Stated, so that the tables repeat exactly.
COSTS = ["--compute=paper", "--compute.predict_ms=6", "--compute.codec_ms=3", "--compute.draw_ms=2"]


def print_markdown(columns: Sequence[Column], rows: Sequence[Row]) -> None:
    """Print a table, unless no row fills more than its first column."""
    table = Table(columns, rows)
    if len(table.columns) > 1:
        for cells in ([column.heading for column in table.columns], ["---"] * len(table.columns), *table.cells):
            print(f"| {' | '.join(cells)} |")
        print()


def main() -> int:
    """Simulate, or resume, and print the tables. Any other argument goes to `genpd simulate`."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True)
    args, options = parser.parse_known_args()
    if status := cli.main(["simulate", *COSTS, "--metrics=mad", *options, f"--out={args.out}"]):
        return status
    outages = Outages([RunFolder(args.out)])
    print_markdown(HEADLINE, outages.pooled())
    for measure, spelling in (("mad", "{:.1f}"), ("srt_median_ms", "{:.0f}")):
        bands: dict[str, dict] = {}
        for row in outages.bands(ALL):
            if measure in row:
                count = row["frames" if measure == "mad" else "events"]
                band = bands.setdefault(row["band_mbps"], {"band": f"{row['band_mbps']} ({count})"})
                band[row["strategy"]] = spelling.format(row[measure])
        names = [Column(name, lambda band, name=name: band[name]) for name in outages.strategies]
        print_markdown([Column(f"{measure} by Mbps", "{band}"), *names], list(bands.values()))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
