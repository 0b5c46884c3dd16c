"""Writes PyTorch's outputs for the three default models to expected.safetensors, with the inputs as metadata.

Needs torch, transformers, timm, pillow and safetensors.
"""

import json
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
PHOTO = HERE / "../../upscale/coffee.png"
PROMPT = "The café on the corner of the old market square serves"
TOKENS = 20
# Every logit of every step would take 4 MB.
LOGIT_STRIDE = 499
TEXTS = [
    "A man is playing a guitar.",
    "Someone strums an instrument at the Café Müller.",
    "",
    "This sentence is repeated until the text has to be cut. " * 30,
]
# From the model's sentence_bert_config.json.
MAX_SEQ_LENGTH = 256


def gpt2() -> dict[str, torch.Tensor]:
    name = "distilbert/distilgpt2"
    prompt = AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(name)
    output = model.generate(
        **prompt, max_new_tokens=TOKENS, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    assert len(output.logits) == TOKENS
    return {
        "gpt2.tokens": output.sequences[0, -TOKENS:].int(),
        "gpt2.logits": torch.cat(output.logits)[:, ::LOGIT_STRIDE],
    }


def resnet() -> dict[str, torch.Tensor]:
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photo = Image.open(PHOTO).convert("RGB")
    # The second is upright, and is enlarged where the first is reduced.
    photos = [photo, photo.crop((200, 30, 351, 230))]
    return {"resnet.logits": model(torch.stack([transform(photo) for photo in photos]))}


def embed() -> dict[str, torch.Tensor]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = AutoTokenizer.from_pretrained(name)
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=MAX_SEQ_LENGTH, return_tensors="pt")
    states = AutoModel.from_pretrained(name)(**batch).last_hidden_state
    return {"embed.vectors": torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))}


if __name__ == "__main__":
    with torch.no_grad():
        tensors = {name: tensor.contiguous() for name, tensor in (gpt2() | resnet() | embed()).items()}
    metadata = {"prompt": PROMPT, "logit_stride": str(LOGIT_STRIDE), "texts": json.dumps(TEXTS)}
    save_file(tensors, HERE / "expected.safetensors", metadata)
