"""Writes llamas/: small random models as transformers saves them, with what it computes for them and for SmolLM2.

Needs torch and transformers. Run make_adapter.py after it.
"""

import json
import shutil
import string
from pathlib import Path

import tokenizers
import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerFast

OUT = Path(__file__).parent / "llamas"
SIZES = {
    "vocab_size": 48,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-3,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
# Of the four pairs in a head, this keeps one, blends one and slows two.
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 128}
LLAMA3_ROPE = {"rope_parameters": {"rope_type": "llama3", "rope_theta": 5000.0} | LLAMA3}
LINEAR_ROPE = {"rope_parameters": {"rope_type": "linear", "rope_theta": 10000.0, "factor": 4.0}}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
# The model's type, the dtype that it is saved in, whether config.json has the form of transformers 4, and settings.
MODELS: dict[str, tuple[str, torch.dtype, bool, dict]] = {
    "llama2": ("llama", torch.float16, True, {"num_key_value_heads": 4} | LINEAR_ROPE),
    "llama3": ("llama", torch.bfloat16, True, {"tie_word_embeddings": True} | LLAMA3_ROPE),
    "llama-biases": ("llama", torch.float32, False, {"attention_bias": True, "mlp_bias": True} | LLAMA3_ROPE),
    "mistral": ("mistral", torch.bfloat16, False, {"sliding_window": 8, "num_key_value_heads": 1}),
    "qwen2": ("qwen2", torch.bfloat16, True, {"max_position_embeddings": 384}),
    "qwen2-window": ("qwen2", torch.bfloat16, True, {"tie_word_embeddings": True} | QWEN_WINDOW),
    "qwen3": ("qwen3", torch.bfloat16, False, {"head_dim": 12, "tie_word_embeddings": True}),
}
# More than one chunk of a prompt, and enough to wrap the cache of a window.
TOKENS = 300
LOGIT_STRIDE = 13

# It uses Python's methods, Jinja's control of white space, and all that transformers adds.
TEMPLATE = """\
{%- set state = namespace(turns=0) %}
{{- bos_token }}{{ {'year': strftime_now('%Y') | length, 'tags': ['<a>', "é"]} | tojson }}
{% for message in messages %}
    {% if message.content.startswith('forbidden') %}
        {{- raise_exception('That word is forbidden') }}
    {% endif %}
    {% set state.turns = state.turns + 1 %}
<|turn|>{{ message['role'].upper().lower() }}
    {% generation %}
{{ message.content.strip() }}{{ eos_token }}
    {% endgeneration %}
{% endfor %}
{% if add_generation_prompt and tools is none and tools is not iterable and state.turns % 2 == 1 %}
<|turn|>assistant
{% endif %}
"""
MESSAGES = ["hello there", " café ", "and then?"]
ANSWER_TOKENS = 12

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_PROMPTS = [
    "Explain why the sky is blue.",
    "Write a Python function that tests whether a number is prime.",
    "Describe, step by step, how to bake 12 bread rolls with 500 g of flour.",
    "Tell me a story about a lighthouse keeper.",
    "Écris un poème sur l'été à Montréal, s'il te plaît.",
]
SMOL_TOKENS = 64


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")


def as_transformers_4(path: Path) -> None:
    config = json.loads(path.read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    if rope["rope_type"] == "linear":
        rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = rope if len(rope) > 1 else None
    config.pop("layer_types", None)
    path.write_text(json.dumps(config, indent=2) + "\n")


def load(name: str | Path) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")


def greedy(model: PreTrainedModel, prompt: list[int], count: int) -> list[int]:
    ids = torch.tensor([prompt])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False)
    return output[0, len(prompt) :].tolist()


def write_model(folder: Path, kind: str, dtype: torch.dtype, is_old: bool, settings: dict) -> None:
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES | settings))
    # transformers starts norms at one and biases at zero, which would hide their mix-up or their loss.
    for name, parameter in model.named_parameters():
        parameter.normal_(1.0 if "norm" in name else 0.0, 0.2)
    model.to(dtype).save_pretrained(folder, max_shard_size="20KB" if folder.name == "llama2" else "1GB")
    (folder / "generation_config.json").unlink()
    if is_old:
        as_transformers_4(folder / "config.json")
    ids = torch.randint(SIZES["vocab_size"], (TOKENS,), dtype=torch.int32)
    logits = load(folder)(ids[None]).logits[0]
    expected = {"ids": ids, "logits": logits[::LOGIT_STRIDE].contiguous(), "likeliest": logits.argmax(1).int()}
    save_file(expected, folder / "expected.safetensors", {"logit_stride": str(LOGIT_STRIDE)})


def write_tokenizer(folder: Path) -> PreTrainedTokenizerFast:
    """Byte-level BPE over a few characters. It drops all others."""
    specials = ["<s>", "</s>", "<|turn|>"]
    merges = [("Ã", "©"), ("h", "e"), ("t", "he")]
    pieces = specials + list(string.ascii_lowercase + 'ĠĊÃ©?<>|/{}":,[4') + [left + right for left, right in merges]
    assert len(pieces) == SIZES["vocab_size"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    fast = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    fast.chat_template = TEMPLATE
    fast.save_pretrained(folder)
    return fast


def ask(tokenizer: PreTrainedTokenizerFast, messages: list[dict[str, str]]) -> list[int]:
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def write_conversation(folder: Path) -> None:
    write_json(folder / "generation_config.json", {"eos_token_id": [1, 2], "repetition_penalty": 1.3})
    tokenizer, model, messages, turns = write_tokenizer(folder), load(folder), [], []
    for message in MESSAGES:
        messages.append({"role": "user", "content": message})
        prompt = ask(tokenizer, messages)
        # Half a character at the very end is never shown.
        answer = tokenizer.decode(greedy(model, prompt, ANSWER_TOKENS), skip_special_tokens=True).rstrip("\ufffd")
        messages.append({"role": "assistant", "content": answer})
        turns.append({"message": message, "prompt": prompt, "answer": answer})
    write_json(OUT / "conversation.json", turns)


def write_smol() -> None:
    tokenizer, model, cases = AutoTokenizer.from_pretrained(SMOL), load(SMOL), []
    for message in SMOL_PROMPTS:
        prompt = ask(tokenizer, [{"role": "user", "content": message}])
        tokens = greedy(model, prompt, SMOL_TOKENS)
        assert len(tokens) == SMOL_TOKENS and tokenizer.eos_token_id not in tokens, message
        cases.append({"message": message, "prompt": prompt, "tokens": tokens, "answer": tokenizer.decode(tokens)})
    write_json(OUT / "smol.json", cases)


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    torch.manual_seed(0)
    with torch.no_grad():
        for name, recipe in MODELS.items():
            write_model(OUT / name, *recipe)
        write_conversation(OUT / "qwen2")
        write_smol()
