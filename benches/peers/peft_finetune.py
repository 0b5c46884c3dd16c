"""The peak memory of a step of `pretrained finetune`, in PyTorch with transformers and PEFT.

The model, the rank, alpha and the layers come from the adapter that `finetune` wrote, so both do the same work.
"""

import argparse
from pathlib import Path

import peft
import torch
from torch import Tensor
from torch_workloads import Program, peak_bytes
from transformers import AutoModelForCausalLM

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", type=Path)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--length", type=int, required=True)
    parser.add_argument("--dtype", choices=DTYPES, required=True)
    parser.add_argument("--recompute", action="store_true")
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()

    def build() -> Program:
        config = peft.LoraConfig.from_pretrained(options.adapter)
        base = AutoModelForCausalLM.from_pretrained(config.base_model_name_or_path, dtype=DTYPES[options.dtype])
        # Weights that need no conversion are mapped from their file, and no allocator would count them.
        for weight in base.parameters():
            weight.data = weight.data.to(options.device, copy=True)
        if options.recompute:
            base.gradient_checkpointing_enable({"use_reentrant": False})
        model = peft.get_peft_model(base.to(options.device), config).train()
        optimizer = torch.optim.AdamW([factor for factor in model.parameters() if factor.requires_grad])
        ids = torch.randint(base.config.vocab_size, (options.batch, options.length), device=options.device)

        def step() -> list[Tensor]:
            loss = model(ids, labels=ids, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return [loss.detach()]

        return step

    print(f"{peak_bytes(build, options.device) / 2**20:.1f}")


if __name__ == "__main__":
    main()
