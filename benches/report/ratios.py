"""Prints Burn's time over wspore's for each workload, from the folder of results that compare.sh fills."""

import argparse
import statistics
import sys
from pathlib import Path

from chart import draw
from results import Rows, adapter, load, mismatches

RUNS = [("wspore", "eager"), ("wspore", "graph"), ("burn", "eager")]


def best(folder: Path, library: str, mode: str) -> Rows:
    """Each workload's row from its fastest round."""
    rows: Rows = {}
    for path in folder.glob(f"{library}-*.json"):
        for name, row in load(path, mode).items():
            rows[name] = min(rows.get(name, row), row, key=lambda candidate: candidate["warm_ms"])
    return rows


def compare(modes: dict[str, Rows], burn: Rows, column: str) -> dict[str, float]:
    """Prints the table, and gives the ratios in graph mode."""
    titles = ["Burn", *modes, *(f"Burn/{mode}" for mode in modes)]
    print(f"{column.replace('_', ' '):20}", *(f"{title:>11}" for title in titles))
    for name, row in burn.items():
        theirs, ours = row[column], [rows[name][column] for rows in modes.values()]
        cells = [f"{time:11.3f}" for time in [theirs, *ours]] + [f"{theirs / time:11.2f}" for time in ours]
        print(f"{name:20}", *cells)
    return {name: row[column] / modes["graph"][name][column] for name, row in burn.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cold", action="store_true", help="compares first calls, not warm ones")
    parser.add_argument("--chart", type=Path, help="draws the ratios in graph mode as SVG")
    options = parser.parse_args()
    eager, graph, burn = (best(options.folder, *run) for run in RUNS)
    if not burn:
        sys.exit(f"error: {options.folder} has no result of Burn's")
    if missing := [name for name in burn if name not in eager or name not in graph]:
        sys.exit(f"error: wspore's results lack {', '.join(missing)}")
    if adapter(graph) != adapter(burn):
        sys.exit(f"error: wspore ran on {adapter(graph)}, but Burn on {adapter(burn)}")

    print(f"adapter: {adapter(graph)}\n")
    if options.cold:
        # Eager mode runs second, and finds the driver's cache filled.
        ratios = compare({"graph": graph}, burn, "cold_ms")
    else:
        ratios = compare({"eager": eager, "graph": graph}, burn, "warm_ms")
    print("", *mismatches("Burn", burn), sep="\n")
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(draw(ratios, "Burn's time over wspore's in graph mode", adapter(graph)), "utf-8")
    slowest = min(ratios, key=ratios.__getitem__)
    print(f"geomean: {statistics.geometric_mean(ratios.values()):.2f}, slowest: {ratios[slowest]:.2f} ({slowest})")


if __name__ == "__main__":
    main()
