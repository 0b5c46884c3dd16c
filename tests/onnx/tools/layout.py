"""ONNX's standard test layout: NAME/model.onnx, with NAME/test_data_set_N/input_K.pb and output_K.pb."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

Arrays = dict[str, np.ndarray]


def new_test(folder: Path, name: str) -> Path:
    """Makes an empty folder for a test, and returns the path that its model is to have."""
    shutil.rmtree(folder / name, ignore_errors=True)
    (folder / name).mkdir(parents=True)
    return folder / name / "model.onnx"


def session(model: Path | bytes) -> ort.InferenceSession:
    """Runs the graph as written: ONNX Runtime's optimiser would swap in kernels that round differently."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(model: Path, inputs: Arrays) -> Arrays:
    loaded = session(model)
    return dict(zip((output.name for output in loaded.get_outputs()), loaded.run(None, inputs), strict=True))


def check(model: Path, inputs: Arrays, expected: Arrays) -> None:
    """Raises unless ONNX Runtime gives the expected outputs, at the test runner's tolerance."""
    actual = run(model, inputs)
    for name, value in expected.items():
        assert np.isfinite(value).all(), f"{model}: {name} is not finite"
        rtol, atol = (1e-3, 1e-4 * np.abs(value).max()) if value.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(actual[name], value, rtol, atol, err_msg=f"{model}: {name}", strict=True)


def write_data_set(model: Path, index: int, inputs: Arrays, outputs: Arrays) -> None:
    graph = onnx.load(model, load_external_data=False).graph
    folder = model.parent / f"test_data_set_{index}"
    folder.mkdir()
    for kind, values, arrays in [("input", graph.input, inputs), ("output", graph.output, outputs)]:
        for k, value in enumerate(values):
            onnx.save_tensor(onnx.numpy_helper.from_array(arrays[value.name], value.name), folder / f"{kind}_{k}.pb")
