"""Prints a peer's time over wspore's for each workload, from the folder of results that compare.sh fills."""

import argparse
import statistics
import sys
from pathlib import Path

from chart import draw
from results import Rows, adapter, load, mismatches

PEERS = {"burn": "Burn", "onnx": "ONNX Runtime"}
# Each column of wspore's, with the name of its files and its mode.
RUNS = {"eager": ("wspore", "eager"), "graph": ("wspore", "graph"), "hardware": ("hardware", "graph")}

Ratios = dict[str, float]


def medians(folder: Path, stem: str, mode: str) -> Rows:
    """Each workload's row with its median times over the rounds, and any round's mismatch."""
    rounds = [load(path, mode) for path in sorted(folder.glob(f"{stem}-*.json"))]
    rows: Rows = {}
    for name in rounds[0] if rounds else []:
        each = [found[name] for found in rounds if name in found]
        times = {column: statistics.median(row[column] for row in each) for column in ["cold_ms", "warm_ms"]}
        rows[name] = next((row for row in each if row.get("mismatch")), each[0]) | times
    return rows


def compare(runs: dict[str, Rows], peer: Rows, peer_name: str, column: str) -> dict[str, Ratios]:
    """Prints the table, and gives each run's ratios."""
    ratios = {
        title: {name: row[column] / rows[name][column] for name, row in peer.items()} for title, rows in runs.items()
    }
    titles = [peer_name, *runs, *(f"over {title}" for title in runs)]
    print(f"{column.replace('_', ' '):20}", *(f"{title:>13}" for title in titles))
    for name in peer:
        times = [f"{rows[name][column]:13.3f}" for rows in [peer, *runs.values()]]
        print(f"{name:20}", *times, *(f"{ratios[title][name]:13.2f}" for title in runs))
    return ratios


def summary(ratios: Ratios) -> str:
    slowest = min(ratios, key=ratios.__getitem__)
    return f"{statistics.geometric_mean(ratios.values()):.2f}, slowest: {ratios[slowest]:.2f} ({slowest})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", choices=PEERS, default="burn")
    parser.add_argument("--cold", action="store_true", help="compares first calls, not warm ones")
    parser.add_argument("--chart", type=Path, help="draws the ratios in graph mode as SVG")
    options = parser.parse_args()
    peer, peer_name = medians(options.folder, options.peer, "eager"), PEERS[options.peer]
    if not peer:
        sys.exit(f"error: {options.folder} has no result of {peer_name}'s")
    runs = {title: medians(options.folder, *run) for title, run in RUNS.items()}
    if options.cold:
        # Eager mode runs second, and finds the driver's cache filled.
        del runs["eager"]
    runs = {title: rows for title, rows in runs.items() if rows or title == "graph"}
    if missing := [name for name in peer if any(name not in rows for rows in runs.values())]:
        sys.exit(f"error: wspore's results lack {', '.join(missing)}")
    ours = adapter(runs["graph"])
    # ONNX Runtime does not name its adapter.
    if adapter(peer) not in (ours, None):
        sys.exit(f"error: wspore ran on {ours}, but {peer_name} on {adapter(peer)}")

    print(f"adapter: {ours}\n")
    ratios = compare(runs, peer, peer_name, "cold_ms" if options.cold else "warm_ms")
    print("", *mismatches(peer_name, peer), sep="\n")
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        title = f"{peer_name}'s time over wspore's in graph mode"
        options.chart.write_text(draw(ratios["graph"], ratios["hardware"], title, ours), "utf-8")
    for title, label in [("eager", "in eager mode"), ("hardware", "with the hardware tiles that GPUs run")]:
        if title in ratios:
            print(f"{label}: {summary(ratios[title])}")
    print(f"geomean: {summary(ratios['graph'])}")


if __name__ == "__main__":
    main()
