"""Writes a Llama, Mistral, Qwen2 or Qwen3 model as an f32 GGUF file, which `llama-quantize` can then shrink.

    python to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct smol-f32.gguf smollm

This is for the tests and the benchmark, since conda-forge's llama.cpp has no converter. It knows only byte-level BPE
tokenizers. Needs gguf, huggingface_hub, ml_dtypes and safetensors.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches NumPy bf16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

Json = dict[str, Any]
ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}


def read_json(path: Path) -> Json:
    return json.loads(path.read_text(encoding="utf-8"))


def add_sizes(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config.get("head_dim"):
        writer.add_key_length(config["head_dim"])
        writer.add_value_length(config["head_dim"])
    if config.get("sliding_window") and config.get("use_sliding_window", True):
        writer.add_sliding_window(config["sliding_window"])


def add_rope(writer: gguf.GGUFWriter, config: Json) -> None:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base = rope.get("rope_theta") or config["rope_theta"]
    writer.add_rope_freq_base(base)
    kind = rope.get("rope_type") or rope.get("type", "default")
    if kind == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif kind == "llama3":
        pairs = (config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]) // 2
        turns = rope["original_max_position_embeddings"] * base ** -(np.arange(pairs) / pairs) / (2 * np.pi)
        speeds = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
        writer.add_tensor("rope_freqs.weight", (1 / speeds).astype(np.float32))
    elif kind != "default":
        raise SystemExit(f"error: the rope scaling {kind} is not supported")


def add_byte_level_tokenizer(writer: gguf.GGUFWriter, tokenizer: Json, pre: str) -> None:
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    types = [gguf.TokenType.NORMAL] * len(ids)
    for token in tokenizer["added_tokens"]:
        types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types(types)
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)


def interleave_halves(rows: np.ndarray, heads: int) -> np.ndarray:
    """GGUF's llama rotates neighbouring channels, where transformers rotates the two halves of a head."""
    return rows.reshape(heads, 2, -1, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for shard in sorted(folder.glob("model*.safetensors")):
        for name, weight in load_file(shard).items():
            layer = name.split(".")[-2]
            if layer in heads and architecture == gguf.MODEL_ARCH.LLAMA:
                weight = interleave_halves(weight, heads[layer])
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), weight.astype(np.float32))


def save(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(folder: Path, out: Path, pre: str | None) -> None:
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(out, gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]])
    add_sizes(writer, config)
    add_rope(writer, config)
    if pre:
        add_byte_level_tokenizer(writer, read_json(folder / "tokenizer.json"), pre)
        writer.add_bos_token_id(config["bos_token_id"])
        writer.add_eos_token_id(config["eos_token_id"])
        writer.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])
    add_weights(writer, folder, config)
    save(writer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder, or a name on Hugging Face")
    parser.add_argument("out", type=Path)
    parser.add_argument("pre", nargs="?", help="llama.cpp's name for the pre-tokenizer; without it, no tokenizer")
    arguments = parser.parse_args()
    folder = Path(arguments.model)
    if not folder.is_dir():
        patterns = ["config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors"]
        folder = Path(snapshot_download(arguments.model, allow_patterns=patterns))
    convert(folder, arguments.out, arguments.pre)


if __name__ == "__main__":
    main()
