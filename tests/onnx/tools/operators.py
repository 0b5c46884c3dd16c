"""Writes single nodes with random attributes and opsets, and ONNX Runtime's outputs: `operators.py FOLDER [SEED]`.

ONNX's own tests have few of the combinations, and nearly none of the older opsets. A draw that ONNX Runtime refuses is
left out.
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from layout import new_test, session, write_data_set

DRAWS = 40
# The opset, the inputs, the attributes and the number of outputs. An input after the first is an initializer.
Node = tuple[int, list[np.ndarray | None], dict[str, Any], int]
pick, between = random.choice, random.randint


def floats(*shape: int) -> np.ndarray:
    return np.array(np.random.randn(*shape), np.float32)


def ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def sizes(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def maybe(array: np.ndarray) -> np.ndarray | None:
    return pick([array, None])


def window(rank: int, dilates: bool) -> dict[str, Any]:
    kernel = sizes(rank, 1, 3)
    given = {"pads": [between(0, size - 1) for size in kernel * 2]}
    padding = pick([given, given, {"auto_pad": pick(["VALID", "SAME_UPPER", "SAME_LOWER"])}])
    dilation = {"dilations": sizes(rank, 1, 2)} if dilates and padding is given else {}
    return {"kernel_shape": kernel, "strides": [between(1, size) for size in kernel]} | padding | dilation


def conv(op: str) -> Node:
    rank, groups = between(1, 3), between(1, 2)
    attributes = window(rank, True) | {"group": groups}
    weight = floats(2 * groups, 2, *attributes["kernel_shape"])
    if op == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [between(0, stride - 1) for stride in attributes["strides"]]
    return (
        pick([7, 11, 22]),
        [floats(2, 2 * groups, *sizes(rank, 5, 8)), weight, maybe(floats(2 * groups))],
        attributes,
        1,
    )


def pool(op: str) -> Node:
    rank, opset = between(1, 3), pick([8, 12, 19, 22])
    attributes = window(rank, opset >= (10 if op == "MaxPool" else 19))
    if "pads" in attributes and opset >= 19:
        attributes["ceil_mode"] = between(0, 1)
    # With dilation, ONNX Runtime and ONNX's tests disagree on whether what rounding up adds is counted.
    if op == "AveragePool" and not (attributes.get("ceil_mode") and max(attributes["dilations"]) > 1):
        attributes["count_include_pad"] = between(0, 1)
    if op == "MaxPool":
        attributes["storage_order"] = between(0, 1)
    return opset, [floats(2, 2, *sizes(rank, 6, 9))], attributes, between(1, 2) if op == "MaxPool" else 1


def resize(_: str) -> Node:
    opset, x, mode = pick([10, 11, 13, 19]), floats(1, 2, *sizes(2, 3, 9)), pick(["nearest", "linear", "cubic"])
    scales = np.array([1, 1, *(pick([0.5, 0.75, 1.25, 1.5, 2, 3]) for _ in range(2))], np.float32)
    if opset == 10:
        return opset, [x, scales], {"mode": pick(["nearest", "linear"])}, 1
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": pick(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        "nearest_mode": pick(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": pick([-0.5, -0.75]), "exclude_outside": between(0, 1)}
    # Ratios that an f32 holds exactly, since ONNX Runtime rounds positions in f32.
    targets = [floats(0), ints(np.array(x.shape) * pick([1, 2, 4]) ** np.array([0, 0, 1, 1]))]
    return opset, [x, floats(0), *pick([[scales], targets])], attributes, 1


def recurrent(op: str) -> Node:
    gates, direction = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], pick(["forward", "reverse", "bidirectional"])
    ways, steps = 1 + (direction == "bidirectional"), between(1, 4)
    weights = [floats(ways, 3 * gates, 2), floats(ways, 3 * gates, 3), maybe(floats(ways, 6 * gates))]
    states = [maybe(np.array(sizes(2, 1, steps), np.int32)), maybe(floats(ways, 2, 3))]
    attributes: dict[str, Any] = {"hidden_size": 3, "direction": direction} | pick([{}, {"clip": 0.7}])
    if op == "LSTM":
        states += [maybe(floats(ways, 2, 3)), maybe(floats(ways, 9))]
        attributes["input_forget"] = between(0, 1)
    if op == "GRU":
        attributes["linear_before_reset"] = between(0, 1)
    if op != "RNN" and between(0, 1):
        names = ["HardSigmoid", "Softsign", "LeakyRelu"][: gates - 1]
        attributes |= {"activations": names * ways, "activation_alpha": [0.3, 0.1][: gates - 2] * ways}
        attributes["activation_beta"] = [0.4] * ways
    return pick([7, 14]), [floats(steps, 2, 2), *weights, *states], attributes, 3 if op == "LSTM" else 2


def pad(_: str) -> Node:
    x, pads, mode = floats(4, 5), sizes(4, -1, 1), pick(["constant", "reflect", "edge"])
    return pick(
        [(7, [x], {"pads": pads, "mode": mode, "value": 2.0}, 1), (13, [x, ints(pads), floats()], {"mode": mode}, 1)]
    )


def slice_(_: str) -> Node:
    x, starts, ends, axes = floats(4, 5, 3), sizes(2, -7, 7), sizes(2, -7, 7), random.sample(range(3), 2)
    steps = ints([pick([-2, -1, 1, 3]) for _ in axes])
    old: Node = (9, [x], {"starts": starts, "ends": ends, "axes": axes}, 1)
    return pick([old, (13, [x, ints(starts), ints(ends), ints(axes), steps], {}, 1)])


def along_axis(op: str) -> Node:
    return pick([7, 11, 13]), [floats(2, 3, 4)], pick([{}, {"axis": between(0, 2)}]), 1


def reduce(op: str) -> Node:
    x = (floats(3, 4, 2) * 3).astype(pick([np.float32, np.int32, np.int64]))
    axes, keeps = random.sample(range(3), between(1, 3)), {"keepdims": between(0, 1)}
    return pick([(11, [x], {"axes": axes} | keeps, 1), (18, [x, maybe(ints(axes))], keeps, 1)])


def unique(_: str) -> Node:
    x = np.random.randint(0, 2, sizes(2, 1, 7)).astype(np.float32)
    return 11, [x], {"sorted": between(0, 1)} | pick([{}, {"axis": between(-2, 1)}]), 4


def suppress(_: str) -> Node:
    settings = [ints([between(0, 9)]), np.array([0.2], np.float32), maybe(floats(1))]
    return 11, [np.abs(floats(2, 12, 4)), floats(2, 3, 12), *settings], {"center_point_box": between(0, 1)}, 1


def integer_conv(_: str) -> Node:
    rank = between(1, 2)
    attributes = window(rank, True) | {"group": 2}
    x, weight = (
        np.random.randint(0, 256, shape, np.uint8)
        for shape in [(2, 4, *sizes(rank, 5, 8)), (6, 2, *attributes["kernel_shape"])]
    )
    return 10, [x, weight, np.array(100, np.uint8), np.array(7, np.uint8)], attributes, 1


FAMILIES: dict[Callable[[str], Node], str] = {
    conv: "Conv ConvTranspose",
    pool: "MaxPool AveragePool LpPool",
    resize: "Resize",
    recurrent: "RNN GRU LSTM",
    pad: "Pad",
    slice_: "Slice",
    along_axis: "Softmax Hardmax Flatten ArgMin",
    reduce: "ReduceMean ReduceProd ReduceL1",
    unique: "Unique",
    suppress: "NonMaxSuppression",
    integer_conv: "ConvInteger",
}


def write(folder: Path, name: str, op: str, drawn: Node) -> bool:
    opset, arrays, attributes, count = drawn
    x, names = np.asarray(arrays[0]), ["" if array is None else f"x{k}" for k, array in enumerate(arrays)]
    outputs = [f"y{k}" for k in range(count)]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, **attributes)],
        name,
        [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(output) for output in outputs],
        [numpy_helper.from_array(array, f"x{k}") for k, array in enumerate(arrays) if k and array is not None],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    try:
        results = session(model.SerializeToString()).run(None, {"x0": x})
    except Exception:  # noqa: BLE001, since its errors share no narrower class
        return False
    path = new_test(folder, name)
    onnx.save(model, path)
    write_data_set(path, 0, {"x0": x}, dict(zip(outputs, results, strict=True)))
    return True


if __name__ == "__main__":
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    random.seed(seed)
    np.random.seed(seed)
    ort.set_default_logger_severity(4)
    for draw, ops in FAMILIES.items():
        for op in ops.split():
            written = sum(write(Path(sys.argv[1]), f"{op}_{number}", op, draw(op)) for number in range(DRAWS))
            print(f"{op}: {written} of {DRAWS}")
