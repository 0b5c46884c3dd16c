"""Reading RADV's disassembly: the instructions, the main loop, and the widths of memory accesses."""

import re
from collections import Counter

Code = list[str]

MULTIPLY_ADD = re.compile(r"v_(pk_|dual_)?(fma|mad|mac|dot|wmma)\w*_(f32|f16)")
GLOBAL_LOAD = re.compile(r"(buffer|global)_load_")
GLOBAL_STORE = re.compile(r"(buffer|global)_store_")
ATOMIC = re.compile(r"(buffer|global)_atomic_")
SHARED_LOAD = re.compile(r"ds_(read|load)")
SHARED_STORE = re.compile(r"ds_(write|store)")
VECTOR = re.compile(r"v_")
INSTRUCTION = re.compile(r"[a-z]")


def parse(listing: str) -> Code:
    """Labels and instructions, without their encodings."""
    return [line.partition(";")[0].strip() for line in listing.splitlines() if line.strip()]


def count(code: Code, kind: re.Pattern[str]) -> int:
    return sum(1 for line in code if kind.match(line))


def loops(code: Code) -> list[slice]:
    """From each label to the last branch back to it."""
    labels = {line[:-1]: position for position, line in enumerate(code) if line.endswith(":")}
    ends = {}
    for position, line in enumerate(code):
        if re.match(r"s_c?branch", line) and (start := labels.get(line.split()[-1], position)) < position:
            ends[start] = position + 1
    return [slice(start, end) for start, end in ends.items()]


def main_loop(code: Code) -> slice | None:
    """Of the loops that load from global memory, the innermost one with the most multiply-adds, or else with the most
    loads. So a product's loop includes the staging of its tiles."""

    def weight(loop: slice) -> tuple[int, int, int]:
        products = count(code[loop], MULTIPLY_ADD)
        return products, 0 if products else count(code[loop], GLOBAL_LOAD), loop.start - loop.stop

    return max((loop for loop in loops(code) if count(code[loop], GLOBAL_LOAD)), key=weight, default=None)


def width(instruction: str) -> int:
    """The bytes that a lane moves. RDNA 3 spells `dwordx4` as `b128`, and workgroup memory has pairs of addresses."""
    opcode = instruction.split()[0]
    pair = 2 if re.search(r"(read|write)2|2addr", opcode) else 1
    if words := re.search(r"dword(?:x(\d))?", opcode):
        return 4 * int(words[1] or 1)
    if bits := re.search(r"_[bui](\d+)", opcode):
        return pair * int(bits[1]) // 8
    return 2 if "short" in opcode else 1


def widths(code: Code, kind: re.Pattern[str]) -> Counter[int]:
    return Counter(width(line) for line in code if kind.match(line))
