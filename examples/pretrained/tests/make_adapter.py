"""Writes llamas/adapter: PEFT's adapter for a small model, with its logits and gradients. Needs peft too.

With a folder that holds an adapter, it writes only the logits that PEFT gives with that one, beside it.
"""

import sys
from pathlib import Path

import peft
import torch
from make_llamas import LOGIT_STRIDE, OUT, TOKENS, load
from safetensors.torch import save_file


def write_expected(model: peft.PeftModel, folder: Path) -> None:
    ids = torch.randint(model.config.vocab_size, (1, TOKENS))
    factors = {name: factor for name, factor in model.named_parameters() if factor.requires_grad}
    output = model(ids, labels=ids)
    logits = output.logits[0].detach()
    expected = {"ids": ids[0].int(), "logits": logits[::LOGIT_STRIDE].contiguous(), "likeliest": logits.argmax(1).int()}
    if factors:
        output.loss.backward()
    for name, factor in factors.items():
        expected[name.removeprefix("base_model.model.").replace(".default", "")] = factor.grad
    save_file(expected, folder / "expected.safetensors", {"logit_stride": str(LOGIT_STRIDE)})


def write_adapter(folder: Path) -> None:
    # The values and the up projection are left out, so that a joined product has layers with and without an update.
    targets = ["q_proj", "k_proj", "o_proj", "gate_proj", "down_proj"]
    config = peft.LoraConfig(r=2, lora_alpha=3, target_modules=targets, task_type="CAUSAL_LM")
    model = peft.get_peft_model(load(OUT / "llama-biases"), config)
    for factor in model.parameters():
        if factor.requires_grad:
            factor.data.normal_(0.0, 0.2)
    model.peft_config["default"].base_model_name_or_path = None
    model.get_base_model().name_or_path = ""
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    write_expected(model, folder)


if __name__ == "__main__":
    torch.manual_seed(0)
    if len(sys.argv) > 1:
        tuned = Path(sys.argv[1])
        write_expected(peft.AutoPeftModelForCausalLM.from_pretrained(str(tuned), dtype=torch.float32), tuned)
    else:
        write_adapter(OUT / "adapter")
