"""Prints wspore's speed beside llama.cpp's as Markdown tables, from the folder that llama.sh fills."""

import argparse
import json
from pathlib import Path
from statistics import median

from results import Row
from targets import figure, heading, line

PHASES = {"prompt": "n_prompt", "decoding": "n_gen"}
TILES = ["default", "hardware"]


def best(runs: list[Row]) -> Row:
    """Of llama.cpp's runs with different settings, the highest median for each phase."""
    return {phase: max(median(run["samples_ts"]) for run in runs if run[key]) for phase, key in PHASES.items()}


def speeds(weights: str, programs: dict[str, Row], peer: Row) -> None:
    for program, row in programs.items():
        ratios = (f"{row[phase] / peer[phase]:.2f}" for phase in PHASES)
        line(weights, program, *(figure(row[phase]) for phase in PHASES), *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("formats", nargs="+")
    arguments = parser.parse_args()
    files = {path.stem: json.loads(path.read_text()) for path in arguments.folder.glob("*.json")}
    columns = "Weights", "Program", "Prompt, tokens/s", "Decoding, tokens/s", "Prompt ratio", "Decoding ratio"
    if on_cpu := files.get(f"{arguments.formats[0]}-device"):
        print(f"- wspore: {on_cpu['adapter']}")
        heading(*columns)
        for weights in arguments.formats:
            peer = best(files[f"{weights}-cpu"])
            speeds(weights, {"wspore": files[f"{weights}-device"], "llama.cpp": peer}, peer)
        return

    ours, theirs = files[f"{arguments.formats[0]}-default"], files[f"{arguments.formats[0]}-vulkan"][0]
    print(f"- wspore: {ours['adapter']}\n- llama.cpp: {theirs['gpu_info']}")
    heading(*columns)
    for weights in arguments.formats:
        peer = best(files[f"{weights}-vulkan"])
        programs = {f"wspore, {tiles} tiles": files[f"{weights}-{tiles}"] for tiles in TILES}
        speeds(weights, programs | {"llama.cpp, Vulkan": peer}, peer)

    heading(
        "Weights",
        "Tiles",
        "Dispatches a token",
        "Allocations a token",
        "Peak memory over weights and cache",
        "A token's time at a capacity of 8,192 over that at 128",
    )
    for weights in arguments.formats:
        for tiles in TILES:
            row = files[f"{weights}-{tiles}"]
            counts = str(row["dispatches"]), str(row["allocations"])
            line(weights, tiles, *counts, f"{row['memory']:.2f}", f"{row['capacity']:.2f}")


if __name__ == "__main__":
    main()
