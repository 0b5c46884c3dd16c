"""The benchmark's workloads in PyTorch's eager mode, with TF32 off.

The shapes, the numbers and the expected results all come from the file that wspore's benchmark writes with
`--reference`, so both do the same work.
"""

import argparse
import gc
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.profiler import ProfilerActivity, profile, record_function

Json = dict[str, Any]
Forward = Callable[[list[Tensor]], Tensor]
Program = Callable[[], list[Tensor]]

# These follow benches/common.
MULTIPLIER = 0x045D9F3B
WORD = 0xFFFFFFFF
TINY_ADDS = 1000
LEARNING_RATE = 1e-3
HEADS = 4
CALLS_PER_SAMPLE = {"small": 1, "large": 8}
COPIED_ELEMENTS = {"small": 4 << 20, "large": 256 << 20}


def hashed(x: Tensor) -> Tensor:
    for _ in range(2):
        x = (x ^ (x >> 16)) * MULTIPLIER & WORD
    return x ^ (x >> 16)


def operand(spec: Json, position: int, device: torch.device) -> Tensor:
    fill, counters = spec["fill"], torch.arange(spec["period"], device=device)
    if "length" in fill:
        x = (counters + fill["start"]) * MULTIPLIER % fill["length"]
        x = (x ^ (x >> 7)) * MULTIPLIER % fill["length"]
    else:
        x = hashed((counters + hashed(torch.tensor(position + 1))) & WORD)
        x = x % fill["bound"] if "bound" in fill else (((x >> 9).float() + 0.5) / (1 << 22) - 1) * fill["scale"]
    x = x.repeat(math.prod(spec["shape"]) // spec["period"]).reshape(spec["shape"])
    return x + fill["pivot"] * torch.eye(x.shape[-1], device=device).flip(0) if "pivot" in fill else x


def stitch(x: list[Tensor]) -> Tensor:
    stitched = x[8].new_empty(8 * len(x[8]), x[8].shape[1])
    for indices, part in zip(x[:8], x[8:], strict=True):
        stitched.index_copy_(0, indices, part)
    return stitched


def svd(x: list[Tensor]) -> list[Tensor]:
    u, s, vt = torch.linalg.svd(x[0], full_matrices=False)
    return [s, u, vt]


def mlp(net: list[Tensor], x: Tensor) -> Tensor:
    for start in range(0, len(net) - 4, 2):
        x = F.max_pool2d(F.conv2d(x, net[start], net[start + 1], padding=1).relu(), 2)
    return F.linear(F.linear(x.flatten(1), *net[-4:-2]).relu(), *net[-2:])


def transformer(net: list[Tensor], tokens: Tensor) -> Tensor:
    x = F.embedding(tokens, net[0]) + net[1]
    width = x.shape[2:]
    for start in range(2, len(net) - 4, 12):
        block = net[start : start + 12]
        parts = F.linear(F.layer_norm(x, width, block[0], block[1]), *block[2:4])
        q, k, v = parts.unflatten(2, (3 * HEADS, -1)).transpose(1, 2).chunk(3, 1)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + F.linear(attended.transpose(1, 2).flatten(2), *block[4:6])
        x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, width, block[6], block[7]), *block[8:10])), *block[10:])
    return F.linear(F.layer_norm(x, width, net[-4], net[-3]), *net[-2:])


FORWARD: dict[str, Forward] = {
    "Add": lambda x: x[0] + x[1],
    "Chain": lambda x: (x[0] * x[1] + x[2]).tanh() * x[0],
    "AddN": lambda x: sum(x[1:], x[0]),
    "Tiny": lambda x: sum([x[1]] * TINY_ADDS, x[0]),
    "Sum": lambda x: x[0].sum(),
    "RowSum": lambda x: x[0].sum(-1),
    "Softmax": lambda x: x[0].softmax(-1),
    "Transpose": lambda x: x[0].T.contiguous(),
    "Gather": lambda x: x[0].index_select(0, x[1]),
    "GatherNd": lambda x: x[0][x[1].unbind(-1)],
    "DynamicStitch": stitch,
    "DepthToSpace": lambda x: F.pixel_shuffle(x[0], 2),
    "Matmul": lambda x: x[0] @ x[1],
    "Conv": lambda x: F.conv2d(x[0], x[1], padding=1),
    "Conv3d": lambda x: F.conv3d(x[0], x[1], padding=1),
    "Rfft": lambda x: torch.view_as_real(torch.fft.rfft(x[0])),
    "Fft": lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x[0]))),
    "Einsum": lambda x: torch.einsum("bqhd,bkhd->bhqk", *x),
    "EinsumChain": lambda x: torch.einsum("ij,jk,kl->il", *x),
    "Solve": lambda x: torch.linalg.solve(x[0], x[1]),
}
FACTORS: dict[str, Callable[[list[Tensor]], list[Tensor]]] = {
    "Lu": lambda x: list(torch.linalg.lu(x[0])[1:]),
    "Svd": svd,
}
# The forward function, and how many of its operands get a gradient.
BOTH_WAYS: dict[str, tuple[Forward, int]] = {
    "GatherBackward": (FORWARD["Gather"], 1),
    "GatherNdBackward": (FORWARD["GatherNd"], 1),
    "ConvBackward": (FORWARD["Conv"], 2),
    "Attention": (lambda x: F.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=True), 3),
}
TRAINING = {"MlpStep": (mlp, torch.optim.Adam), "TransformerStep": (transformer, torch.optim.AdamW)}


def both_ways(op: str, x: list[Tensor]) -> Program:
    forward, count = BOTH_WAYS[op]
    varied = [operand.requires_grad_() for operand in x[:count]]

    def call() -> list[Tensor]:
        value = forward(x) * x[-1]
        return [value, *torch.autograd.grad(value, varied, value.new_ones(()).expand_as(value))]

    return call


def training_step(op: str, x: list[Tensor]) -> Program:
    logits, rule = TRAINING[op]
    net = [weight.requires_grad_() for weight in x[2:]]
    optimizer = rule(net, lr=LEARNING_RATE)

    def call() -> list[Tensor]:
        optimizer.zero_grad()
        loss = F.cross_entropy(logits(net, x[0]).flatten(0, -2), x[1].flatten())
        loss.backward()
        optimizer.step()
        return [loss]

    return call


def prepare(op: str, x: list[Tensor]) -> Program:
    if op in BOTH_WAYS:
        return both_ways(op, x)
    if op in TRAINING:
        return training_step(op, x)
    if op in FACTORS:
        return lambda: FACTORS[op](x)
    if op == "MatmulF16":
        return prepare("Matmul", [operand.half() for operand in x])
    return lambda: [FORWARD[op](x)]


def mismatch(pieces: list[Json], outputs: list[Tensor]) -> str | None:
    """The first result that differs from the host's samples, if one does."""
    for piece in pieces:
        found = outputs[piece["output"]].detach().flatten()[piece["positions"]].float().cpu()
        error = (found - torch.tensor(piece["values"])).abs().max().item()
        if not error <= piece["tolerance"]:
            return f"result {piece['output']} is {error:g} away from the host's"
    return None


class Clock:
    """Times programs as wspore's benchmark does."""

    def __init__(self, device: torch.device, calls: int, seconds: float) -> None:
        self.device, self.calls, self.seconds = device, calls, seconds

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def timed(self, program: Program, calls: int) -> tuple[list[Tensor], float]:
        self.synchronize()
        start = time.perf_counter()
        for _ in range(calls - 1):
            program()
        outputs = program()
        self.synchronize()
        return outputs, (time.perf_counter() - start) * 1e3

    def warm_ms(self, program: Program) -> float:
        self.timed(program, self.calls)
        times: list[float] = []
        while len(times) < 5 or (len(times) < 200 and sum(times) < self.seconds * 1e3):
            times.append(self.timed(program, self.calls)[1])
        return statistics.median(times) / self.calls


def copy_rate(clock: Clock, count: int) -> float:
    """GB/s of a device-to-device copy, counting bytes read and written."""
    source = torch.rand(count, device=clock.device)
    target = torch.empty_like(source)
    return 8 * count / clock.warm_ms(lambda: [target.copy_(source)]) / 1e6


def warmed(build: Callable[[], Program]) -> Program:
    """The program after a call, which is when an optimizer has made its state."""
    program = build()
    program()
    return program


def cuda_peak_bytes(build: Callable[[], Program]) -> int:
    # What is allocated already, such as cuBLAS's workspace, is not the program's.
    before = torch.cuda.memory_allocated()
    program = warmed(build)
    torch.cuda.reset_peak_memory_stats()
    program()
    return torch.cuda.max_memory_allocated() - before


def cpu_peak_bytes(build: Callable[[], Program]) -> int:
    # The profiler hears only of this thread's allocations, and some kernels take scratch for each thread.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # It knows the sizes only of blocks that it saw allocated, so the operands are made inside.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        program = warmed(build)
        with record_function("warm call"):
            program()
    torch.set_num_threads(threads)
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    start = next(i for i, event in enumerate(events) if event.name() == "warm call")
    live = list(accumulate(event.nbytes() if event.name() == "[memory]" else 0 for event in events))
    return max(live[start:])


def peak_bytes(build: Callable[[], Program], device: torch.device) -> int:
    """The most allocated during a warm call, with its operands, weights, gradients and optimizer state."""
    # An earlier program that was freed meanwhile would lower the figure.
    gc.collect()
    return cuda_peak_bytes(build) if device.type == "cuda" else cpu_peak_bytes(build)


def measure(workload: Json, clock: Clock) -> Json:
    def build() -> Program:
        return prepare(workload["op"], [operand(spec, i, clock.device) for i, spec in enumerate(workload["inputs"])])

    program = build()
    first, cold_ms = clock.timed(program, 1)
    wrong = mismatch(workload["calls"][0], first) or mismatch(workload["calls"][-1], program())
    row = {"name": workload["name"], "cold_ms": cold_ms, "warm_ms": clock.warm_ms(program), "mismatch": wrong}
    del program, first
    return row | {"peak_bytes": peak_bytes(build, clock.device)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a workload's name, or a part of several names")
    parser.add_argument("--reference", type=Path, required=True, help="what wspore's benchmark wrote with --reference")
    parser.add_argument("--size", choices=CALLS_PER_SAMPLE, default="small", help="the size that wrote it")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to take warm samples of each row for")
    parser.add_argument("--json", type=Path, help="writes the measurements")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no CUDA device; rehearse with --device cpu")
    try:
        workloads = json.loads(options.reference.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {options.reference}: {error}")
    workloads = [workload for workload in workloads if not workload["name"].startswith("model_")]
    exact = [workload for workload in workloads if workload["name"] == options.filter]
    workloads = exact or [workload for workload in workloads if options.filter in workload["name"]]
    if not workloads:
        sys.exit(f"error: {options.reference} has no workload that matches {options.filter!r}")

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    # wspore accumulates f16 products in f32.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    clock = Clock(torch.device(options.device), CALLS_PER_SAMPLE[options.size], options.seconds)
    name = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    adapter, copy = f"{name} [PyTorch {torch.__version__}]", copy_rate(clock, COPIED_ELEMENTS[options.size])
    print(f"adapter: {adapter}\nceiling: copy {copy:.2f} GB/s\n")
    print(f"{'workload':26} {'cold ms':>10} {'warm ms':>10} {'peak bytes':>11}")

    shared = {"mode": "eager", "adapter": adapter, "dispatches": None, "allocations": None, "copy_gb_per_s": copy}
    rows = []
    for workload in workloads:
        row = measure(workload, clock)
        note = f"  WRONG: {row['mismatch']}" if row["mismatch"] else ""
        times = f"{row['cold_ms']:10.1f} {row['warm_ms']:10.3f}"
        print(f"{row['name']:26} {times} {row['peak_bytes']:11}{note}", flush=True)
        rows.append(row | shared)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
