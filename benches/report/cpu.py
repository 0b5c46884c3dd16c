"""Prints the CPU device's speed as a Markdown table, from the folder that cpu.sh fills."""

import argparse
from pathlib import Path
from statistics import median

from results import adapter, load, mismatches
from targets import figure, heading, line


def medians(folder: Path, program: str, mode: str) -> dict[str, float]:
    """Each workload's median time over the rounds."""
    rounds = [load(path, mode) for path in folder.glob(f"{program}-*.json")]
    return {name: median(rows[name]["warm_ms"] for rows in rounds) for first in rounds[:1] for name in first}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    ours, single, references = (medians(folder, program, "graph") for program in ("cpu", "single", "references"))
    torch, first = medians(folder, "torch", "eager"), load(folder / "torch-1.json")
    print(f"- wspore: {adapter(load(folder / 'cpu-1.json', 'graph'))}\n- {adapter(first)}")

    heading("Workload", "PyTorch, ms", "wspore, ms", "Ratio", "Speed over one thread's")
    for name, time in ours.items():
        peer = (figure(torch[name]), f"{torch[name] / time:.2f}") if name in torch else ("", "")
        line(f"`{name}`", peer[0], figure(time), peer[1], f"{single[name] / time:.2f}")
    for name, time in references.items():
        print(f"\n`{name}` takes {figure(time)} ms on the references, which is {time / ours[name]:.0f} times as long.")
    for mismatch in mismatches("PyTorch", first):
        print(mismatch)


if __name__ == "__main__":
    main()
