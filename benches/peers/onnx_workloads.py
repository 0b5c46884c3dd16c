"""The benchmark's whole models on ONNX Runtime's WebGPU provider.

The operands and the expected results come from the file that wspore's benchmark writes with `--reference`.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu
import torch
from torch_workloads import CALLS_PER_SAMPLE, Clock, Json, mismatch, operand

CPU = torch.device("cpu")


def open_session(path: Path) -> ort.InferenceSession:
    devices = [device for device in ort.get_ep_devices() if device.ep_name == webgpu.get_ep_name()]
    if not devices:
        sys.exit("error: ONNX Runtime finds no WebGPU device")
    options = ort.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    # Otherwise a provider that fails is replaced by the CPU's, whose time would be reported.
    return ort.InferenceSession(path, options, enable_fallback=False)


def measure(workload: Json, models: Path, clock: Clock) -> Json:
    session = open_session(models / f"{workload['op']}.onnx")
    x = operand(workload["inputs"][0], 0, CPU)
    feed = {session.get_inputs()[0].name: x.numpy()}
    if workload["op"] == "MiniLm":
        feed |= {"attention_mask": torch.ones_like(x).numpy(), "token_type_ids": torch.zeros_like(x).numpy()}

    def program() -> list[torch.Tensor]:
        return [torch.from_numpy(result) for result in session.run(None, feed)]

    first, cold_ms = clock.timed(program, 1)
    wrong = mismatch(workload["calls"][0], first)
    return {"name": workload["name"], "cold_ms": cold_ms, "warm_ms": clock.warm_ms(program), "mismatch": wrong}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="ignored: the reference holds what they chose")
    parser.add_argument("--models", type=Path, required=True, help="the folder that onnx_export.py filled")
    parser.add_argument("--reference", type=Path, required=True, help="what wspore's benchmark wrote with --reference")
    parser.add_argument("--size", choices=CALLS_PER_SAMPLE, default="small", help="the size that wrote it")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to take warm samples of each row for")
    parser.add_argument("--json", type=Path, required=True, help="writes the measurements")
    options = parser.parse_intermixed_args()
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    # Errors only. It warns that it computes shapes on the CPU, which is its usual way.
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    clock = Clock(CPU, CALLS_PER_SAMPLE[options.size], options.seconds)
    print(f"ONNX Runtime {ort.__version__}\n\n{'workload':26} {'cold ms':>10} {'warm ms':>10}")
    rows = []
    for workload in json.loads(options.reference.read_text()):
        row = measure(workload, options.models, clock)
        note = f"  WRONG: {row['mismatch']}" if row["mismatch"] else ""
        print(f"{row['name']:26} {row['cold_ms']:10.1f} {row['warm_ms']:10.3f}{note}", flush=True)
        rows.append(row | {"mode": "eager", "adapter": None})
    options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
