"""Writes ggml.safetensors: random blocks of each format, and the weights that the `gguf` package decodes from them."""

from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize
from safetensors.numpy import save_file

ROWS, COLUMNS = 2, 512
# Where the 16-bit floats of a block start.
FLOATS = {
    "F16": [0],
    "BF16": [0],
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
}

random = np.random.default_rng(0)
saved = {}
for name, floats in FLOATS.items():
    kind = GGMLQuantizationType[name]
    size, length = GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (ROWS * COLUMNS // size, length), dtype=np.uint8)
    for at in floats:
        # Clearing one bit of the exponent and setting another leaves normal numbers of either sign.
        blocks[:, at + 1] = blocks[:, at + 1] & 0xEF | 0x04
        # The first is a subnormal f16, as the scales of small weights are.
        if name != "BF16":
            blocks[0, at + 1] &= 0x83
    saved[f"{name}.blocks"] = blocks.reshape(ROWS, -1)
    saved[f"{name}.weights"] = dequantize(blocks.reshape(ROWS, -1), kind)
save_file(saved, Path(__file__).parent / "ggml.safetensors")
