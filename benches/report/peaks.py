"""Prints wspore's peak memory beside PyTorch's as a Markdown table, from the folder that memory.sh or run.sh fills."""

import argparse
import sys
from pathlib import Path

from results import adapter, load, mismatches
from targets import field, heading, line, over


def cell(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    eager, graph = load(folder / "wspore.json"), load(folder / "wspore.json", "graph")
    torch = load(folder / "torch.json")
    if not torch:
        sys.exit(f"error: {folder} has no result of PyTorch's")
    print(f"- wspore: {adapter(graph)}\n- PyTorch: {adapter(torch)}")
    for note in mismatches("PyTorch", torch):
        print(f"- {note}")
    heading("Workload", "Eager, MiB", "Compiled, MiB", "PyTorch, MiB", "Ratio, eager", "Ratio, compiled")
    for name in torch:
        *ours, theirs = (over(field(rows, name, "peak_bytes"), 1 << 20) for rows in (eager, graph, torch))
        line(f"`{name}`", *map(cell, [*ours, theirs, *(over(peak, theirs) for peak in ours)]))


if __name__ == "__main__":
    main()
