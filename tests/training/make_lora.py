"""Writes data/lora: an adapter as PEFT saves it, and what PEFT computes with it. Needs torch and peft.

With a folder, it checks instead that PEFT computes the same with the adapter there.
"""

import sys
from pathlib import Path

import peft
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

DATA = Path(__file__).parent / "data/lora"


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.packed = nn.Linear(32, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.head = nn.Linear(8, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.packed(x)
        x = x + self.attention(x, x, x)[0]
        memory = x[:, 1:].tanh()
        return self.head(self.attention(x, memory, memory)[0])


torch.manual_seed(0)
net = Net()
for parameter in net.parameters():
    parameter.data = 0.3 * torch.randn_like(parameter)
# Whole multiples of one scale, which Q8_0 holds exactly.
net.packed.weight.data = torch.randint(-127, 128, (8, 32)) / 512
x, seed = torch.randn(2, 3, 32), torch.randn(2, 3, 5)
base = {name: value.clone() for name, value in net.state_dict().items()}


def plain() -> Net:
    fresh = Net()
    fresh.load_state_dict(base)
    return fresh


if len(sys.argv) > 1:
    torch.testing.assert_close(*(peft.PeftModel.from_pretrained(plain(), folder)(x) for folder in [sys.argv[1], DATA]))
    print("PEFT agrees")
    sys.exit()

config = peft.LoraConfig(
    r=2,
    lora_alpha=3,
    use_rslora=True,
    target_modules=["packed", "attention", "head"],
    rank_pattern={"head": 3},
    alpha_pattern={"^packed": 0.5},
)
model = peft.get_peft_model(net, config)
factors = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
for factor in factors.values():
    factor.data = 0.3 * torch.randn_like(factor)
model.save_pretrained(DATA)
(DATA / "README.md").unlink()

# PEFT's attention merges for a call, and unmerges in place before the way back, which spoils its gradients. So they are
# PyTorch's, of the plain model with PEFT's updates added to its weights.
model.double()
layers = {
    "packed.weight": net.packed,
    "attention.in_proj_weight": net.attention,
    "attention.out_proj.weight": net.attention.base_layer.out_proj,
    "head.weight": net.head,
}
weights = {name: base[name].double() + layer.get_delta_weight("default") for name, layer in layers.items()}
wide = x.double().requires_grad_()
y = torch.func.functional_call(plain().double(), weights, wide)
y.backward(seed.double())
torch.testing.assert_close(y, model(wide))

saved = {f"base.{name}": value for name, value in base.items()} | {"x": x, "seed": seed, "y": y, "grad.x": wide.grad}
for name, factor in factors.items():
    saved["grad." + name.removeprefix("base_model.model.").replace(".default", "")] = factor.grad
saved |= {f"merged.{name}": value for name, value in model.merge_and_unload().state_dict().items()}
save_file({name: value.detach().float().contiguous() for name, value in saved.items()}, DATA / "expected.safetensors")
