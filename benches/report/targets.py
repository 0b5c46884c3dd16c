"""Prints the targets for a GPU as Markdown tables, from the folder of results that run.sh fills."""

import argparse
from pathlib import Path

from results import Rows, adapter, load, mismatches

STREAMING = ["add", "chain", "add_n", "gather", "gather_nd", "dynamic_stitch", "sum", "row_sum"]
SHARE_OF_COPY = dict.fromkeys(STREAMING, 80) | {"transpose": 70, "depth_to_space": 70}
SHARE_OF_CUBLAS = 60
F16_TFLOPS = 120


def line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def heading(*cells: str) -> None:
    print()
    line(*cells)
    line(*["---"] * len(cells))


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:#.3g}{unit}"


def field(rows: Rows, name: str, key: str = "warm_ms") -> float | None:
    return rows.get(name, {}).get(key)


def over(a: float | None, b: float | None, scale: float = 1) -> float | None:
    return scale * a / b if a and b else None


def copy_rate(rows: Rows) -> float:
    return next((row["copy_gb_per_s"] or 0 for row in rows.values()), 0)


def print_times(graph: Rows, eager: Rows, torch: Rows, burn: Rows, tuned: Rows) -> None:
    heading("Workload", "Graph, ms", "Tuned, ms", "Eager, ms", "GB/s", "TFLOP/s", "PyTorch, ms", "Burn, ms")
    for name in graph:
        rates = field(graph, name, "gb_per_s"), over(field(graph, name, "gflop_per_s"), 1000)
        ours = field(graph, name), field(tuned, name), field(eager, name)
        values = *ours, *rates, field(torch, name), field(burn, name)
        line(name, *map(figure, values))


def print_small_models(graph: Rows, eager: Rows) -> None:
    heading("At the small size", "Graph, ms", "Eager, ms", "First call, ms")
    for name in (name for name in graph if name.startswith("model_")):
        line(name, *map(figure, [field(graph, name), field(eager, name), field(graph, name, "cold_ms")]))


def print_targets(folder: Path, graph: Rows, torch: Rows) -> None:
    def target(what: str, measured: float | None, wanted: float, unit: str) -> None:
        verdict = "not measured" if measured is None else "met" if measured >= wanted else "missed"
        line(what, figure(measured, unit), f"{wanted}{unit}", verdict)

    print(f"\nCopy bandwidth: {copy_rate(graph):,.1f} GB/s in wgpu and {copy_rate(torch):,.1f} in PyTorch.")
    copy = max(copy_rate(graph), copy_rate(torch))
    heading("Target, in graph mode", "Measured", "Wanted", "Verdict")
    for name, share in SHARE_OF_COPY.items():
        target(f"{name}: share of the faster copy", over(field(graph, name, "gb_per_s"), copy, 100), share, "%")

    sides = [name.removeprefix("matmul_") for name in graph]
    matmul = f"matmul_{max((int(side) for side in sides if side.isdigit()), default=4096)}"
    share_of_peer = over(field(torch, matmul), field(graph, matmul), 100)
    target(f"{matmul}: share of PyTorch's rate (cuBLAS, no TF32)", share_of_peer, SHARE_OF_CUBLAS, "%")
    cooperative = field(load(folder / "cooperative.json", "graph"), "matmul_f16", "gflop_per_s")
    target("matmul_f16 with WSPORE_COOPERATIVE=1", over(cooperative, 1000), F16_TFLOPS, " TFLOP/s")

    small = load(folder / "wspore-small.json", "graph"), load(folder / "torch-small.json")
    for name, note, (ours, theirs) in [
        ("chain", "", (graph, torch)),
        ("mlp_step", "", (graph, torch)),
        ("mlp_step", " at the small size", small),
    ]:
        target(f"{name}{note}: PyTorch's time over ours", over(field(theirs, name), field(ours, name)), 1, "×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    graph, eager = load(folder / "wspore.json", "graph"), load(folder / "wspore.json")
    torch, burn = load(folder / "torch.json"), load(folder / "burn.json")
    print(f"- wspore: {adapter(graph)}\n- PyTorch: {adapter(torch)}\n- Burn: {adapter(burn)}")
    for note in mismatches("PyTorch", torch) + mismatches("Burn", burn):
        print(f"- {note}")
    print_times(graph, eager, torch, burn, load(folder / "tuned.json", "graph"))
    print_small_models(load(folder / "wspore-small.json", "graph"), load(folder / "wspore-small.json"))
    print_targets(folder, graph, torch)


if __name__ == "__main__":
    main()
