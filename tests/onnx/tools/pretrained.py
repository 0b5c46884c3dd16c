"""pretrained.py FOLDER: downloads published ONNX models, and writes them as tests with ONNX Runtime's outputs."""

import shutil
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from layout import Arrays, new_test, run, write_data_set


def sentences(*lengths: int) -> Arrays:
    """Random words between [CLS] and [SEP], padded to the longest."""
    random = np.random.default_rng(0)
    ids = np.zeros((len(lengths), max(lengths)), np.int64)
    for row, length in zip(ids, lengths):
        row[:length] = [101, *random.integers(2000, 20000, length - 2), 102]
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def speech(*phonemes: int) -> Arrays:
    """Piper's framing: a start, an end, and a pad after each symbol. Zero noise scales make the voice repeatable."""
    ids = np.array([[n for symbol in (1, *phonemes) for n in (symbol, 0)] + [2]], np.int64)
    noise, length, duration_noise = 0, 1, 0
    scales = np.array([noise, length, duration_noise], np.float32)
    return {"input": ids, "input_lengths": np.array([ids.size], np.int64), "scales": scales}


MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXTS = [sentences(9), sentences(24, 17, 5)]

# On many inputs, a last-place change to the weights moves ONNX Runtime's own result past the runner's tolerance: the
# quantised model crosses a rounding tie, and the voice amplifies the change. On these it stays within a quarter of it.
SHORT_TEXTS = [sentences(9), sentences(12, 7)]
WORDS = [
    speech(20, 59, 24, 120, 27, 100),  # "hello"
    speech(22, 120, 61, 31, 3, 28, 24, 120, 21, 122, 38, 10),  # "yes please."
]

# Name: repository, file, data sets, and whether the hub may lack the file.
MODELS = {
    "minilm": (MINILM, "onnx/model.onnx", TEXTS, False),
    "minilm_quantized": (MINILM, "onnx/model_quantized.onnx", SHORT_TEXTS, True),
    "minilm_fp16": (MINILM, "onnx/model_fp16.onnx", TEXTS, True),
    "piper": ("rhasspy/piper-voices", VOICE, WORDS, False),
}

if __name__ == "__main__":
    for name, (repository, file, data_sets, optional) in MODELS.items():
        try:
            download = hf_hub_download(repository, file)
        except EntryNotFoundError:
            if not optional:
                raise
            print(f"{name}: skipped, as the hub does not serve {repository}/{file}")
            continue
        model = new_test(Path(sys.argv[1]), name)
        shutil.copyfile(download, model)
        for index, inputs in enumerate(data_sets):
            write_data_set(model, index, inputs, run(model, inputs))
        print(name)
