"""Prints what AMD's compiler made of each kernel, and a verdict on each target, from the files that amd.sh writes."""

import argparse
import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import machine_code as isa
from machine_code import Code, count, widths
from results import Row

LEGEND = """\
VGPRs: vector registers. Spill: vector/scalar registers spilled/bytes of scratch. LDS: bytes of workgroup memory.
Waves: the occupancy of a SIMD. Loads and stores are count x bytes. All counts are of the code, not of a run.
Loop: the main loop's instructions, with * if it holds other loops, whose bodies count once.
Vector: its vector arithmetic. FMA: the share of multiply-adds in that."""


class Kernel:
    def __init__(self, row: Row) -> None:
        self.case: str = row["case"]
        self.name: str = row["kernel"]
        self.statistics: dict[str, int] = row["statistics"]
        self.code = isa.parse(row["code"])
        self.span = isa.main_loop(self.code)
        self.loop = self.code[self.span] if self.span else []
        self.instructions = self.statistics["Instructions"]
        self.spills = [self.statistics[name] for name in ["Spilled VGPRs", "Spilled SGPRs", "Scratch size"]]
        self.share = 100 * count(self.loop, isa.MULTIPLY_ADD) / max(count(self.loop, isa.VECTOR), 1)
        self.loads = widths(self.loop or self.code, isa.GLOBAL_LOAD)
        # Such as the sum of a product's parts.
        self.is_helper = not count(self.code, isa.MULTIPLY_ADD)

    def cells(self) -> dict[str, object]:
        nesting = "*" if len(isa.loops(self.loop)) > 1 else ""
        return {
            "Case": self.case,
            "Kernel": self.name[:28],
            "VGPRs": self.statistics["VGPRs"],
            "Spill": "/".join(map(str, self.spills)) if any(self.spills) else 0,
            "LDS": self.statistics["LDS size"],
            "Waves": self.statistics["Subgroups per SIMD"],
            "Instr": self.instructions,
            "Loads": accesses(self.code, isa.GLOBAL_LOAD),
            "Stores": accesses(self.code, isa.GLOBAL_STORE),
            "Atomics": count(self.code, isa.ATOMIC),
            "Loop": f"{count(self.loop, isa.INSTRUCTION)}{nesting}" if self.loop else "-",
            "Vector": count(self.loop, isa.VECTOR) or "-",
            "FMA": f"{int(self.share)}%" if self.share else "-",
            "Loop loads": accesses(self.loop, isa.GLOBAL_LOAD),
            "LDS loads": accesses(self.loop, isa.SHARED_LOAD),
            "LDS stores": accesses(self.loop, isa.SHARED_STORE),
        }


# What is wanted, of which cases, and whether a kernel has it.
TARGETS: list[tuple[str, str, Callable[[Kernel], bool]]] = [
    ("only 16-byte loads in the main loop of a dense product", "mat", lambda k: k.is_helper or {*k.loads} == {16}),
    ("16-byte loads in that of any other product", "quantized|conv", lambda k: k.is_helper or 16 in k.loads),
    ("no atomic in f16 matmul or attention", "(mat|attention).*f16", lambda k: not count(k.code, isa.ATOMIC)),
    ("no spill", "", lambda k: not any(k.spills)),
    ("an f16 add of at most 70 instructions", "add_f16", lambda k: k.instructions <= 70),
    ("75% multiply-adds in f32 matmul's main loop", "matmul.*f32", lambda k: k.is_helper or k.share >= 75),
]


def accesses(code: Code, kind: re.Pattern[str]) -> str:
    return "+".join(f"{number}x{size}" for size, number in sorted(widths(code, kind).items(), reverse=True)) or "-"


def print_table(kernels: list[Kernel]) -> None:
    rows = [kernel.cells() for kernel in kernels]
    rows.insert(0, {title: title for title in rows[0]})
    sizes = {title: max(len(str(row[title])) for row in rows) for title in rows[0]}
    for row in rows:
        print(*(f"{cell:{'<' if title in ('Case', 'Kernel') else '>'}{sizes[title]}}" for title, cell in row.items()))


def print_verdicts(kernels: list[Kernel]) -> None:
    for wanted, pattern, is_met in TARGETS:
        if judged := [kernel for kernel in kernels if re.match(pattern, kernel.case)]:
            missed = dict.fromkeys(kernel.case for kernel in judged if not is_met(kernel))
            print(f"missed: {wanted} ({', '.join(missed)})" if missed else f"met: {wanted}")


def print_code(kernel: Kernel) -> None:
    print(f"\n{kernel.case}, {kernel.name}:")
    for position, line in enumerate(kernel.code):
        print("|" if kernel.span and kernel.span.start <= position < kernel.span.stop else " ", line)


def print_mix(kernel: Kernel) -> None:
    opcodes = Counter(line.split()[0] for line in kernel.loop or kernel.code if isa.INSTRUCTION.match(line))
    print(f"\n{kernel.case}, {kernel.name}:", ", ".join(f"{number} {name}" for name, number in opcodes.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--code", action="store_true", help="prints the machine code")
    parser.add_argument("--mix", action="store_true", help="counts the main loop's instructions by kind")
    options = parser.parse_args()
    print(LEGEND)
    for path in options.files:
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        kernels = [Kernel(row) for row in rows]
        print(f"\n== {path.stem}, {rows[0]['driver']}")
        print_table(kernels)
        for kernel in kernels:
            if options.code:
                print_code(kernel)
            if options.mix:
                print_mix(kernel)
        print()
        print_verdicts(kernels)


if __name__ == "__main__":
    main()
