"""Writes the files of data/ that come from PyTorch and NumPy: `python make_data.py`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

DATA = Path(__file__).parent / "data"
saved: dict[str, Tensor] = {}


def keep(name: str, tensor: Tensor) -> None:
    wide = tensor.detach().clone().contiguous()
    saved[name] = wide.float() if wide.is_floating_point() else wide


def draw(*shape: int) -> Tensor:
    return torch.randn(shape).double()


def flatten(value: object) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [part for item in value for part in flatten(item)]


def case(name: str, module: nn.Module, inputs: list[Tensor], run: Callable | None = None) -> None:
    """Weights, inputs, outputs, the gradients for random seeds, and the state afterwards."""
    for parameter in module.parameters():
        parameter.data = 0.5 * torch.randn_like(parameter)
    module.double()
    for key, value in module.state_dict().items():
        keep(f"{name}.before.{key}", value)
    inputs = [x.requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = flatten((run or module)(*inputs))
    seeds = [draw(*y.shape) for y in outputs]
    torch.autograd.backward(outputs, seeds)
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in inputs]
    for kind, tensors in [("input", inputs), ("output", outputs), ("seed", seeds), ("input_grad", gradients)]:
        for position, tensor in enumerate(tensors):
            keep(f"{name}.{kind}.{position}", tensor)
    for key, parameter in module.named_parameters():
        keep(f"{name}.grad.{key}", parameter.grad)
    for key, value in module.named_buffers():
        keep(f"{name}.after.{key}", value)


def rotary_attention(layer: nn.MultiheadAttention, x: Tensor) -> Tensor:
    q, k, v = (
        part.unflatten(-1, (layer.num_heads, -1)).transpose(1, 2)
        for part in F.linear(x, layer.in_proj_weight, layer.in_proj_bias).chunk(3, -1)
    )
    half = q.shape[-1] // 2
    angles = torch.outer(torch.arange(x.shape[1]), 100.0 ** -(torch.arange(half).double() / half))

    def turn(t: Tensor) -> Tensor:
        turned = torch.complex(t[..., :half], t[..., half:]) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat([turned.real, turned.imag], -1)

    attended = F.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True)
    return layer.out_proj(attended.transpose(1, 2).flatten(2))


def layers() -> None:
    case("linear", nn.Linear(5, 3), [draw(2, 4, 5)])
    case("embedding", nn.Embedding(6, 3), [torch.tensor([[5, 0, 5], [2, 5, 1]])])
    case("conv1d", nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2), [draw(2, 4, 7)])
    case("conv2d", nn.Conv2d(3, 4, (3, 2), padding=1, dilation=(1, 2)), [draw(2, 3, 5, 5)])
    transposed = nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1, groups=2)
    case("conv_transpose2d", transposed, [draw(2, 4, 3, 3)])
    case("layer_norm", nn.LayerNorm((2, 5)), [draw(3, 2, 5)])
    case("rms_norm", nn.RMSNorm(5, eps=1e-6), [draw(3, 5)])
    case("group_norm", nn.GroupNorm(2, 4), [draw(2, 4, 3)])
    case("batch_norm", nn.BatchNorm2d(3, momentum=0.25), [draw(2, 3, 2, 2)])
    trained = nn.BatchNorm1d(3)
    trained(torch.randn(4, 3))
    case("batch_norm_eval", trained.eval(), [draw(4, 3)])
    steps = [nn.Conv2d(1, 2, 3, bias=False), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.5), nn.AvgPool2d(2, 1)]
    case("sequential", nn.Sequential(*steps, nn.Flatten(), nn.Linear(8, 2)).eval(), [draw(2, 1, 8, 8)])

    own, cross, turned = (nn.MultiheadAttention(8, 2, batch_first=True) for _ in range(3))
    case("attention", own, [draw(2, 3, 8)], lambda x: own(x, x, x)[0])
    kept = torch.tensor([[True, False, True, True]] * 3)
    case(
        "cross_attention", cross, [draw(2, 3, 8), draw(2, 4, 8), kept], lambda x, m, k: cross(x, m, m, attn_mask=~k)[0]
    )
    case("rotary_attention", turned, [draw(2, 5, 8)], lambda x: rotary_attention(turned, x))

    case("lstm", nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True), [draw(2, 3, 3)])
    resumed = nn.LSTM(3, 2, batch_first=True)
    case("lstm_state", resumed, [draw(2, 2, 3), draw(1, 2, 2), draw(1, 2, 2)], lambda x, h, c: resumed(x, (h, c)))
    case("gru", nn.GRU(3, 2, 2, batch_first=True), [draw(2, 3, 3), draw(2, 2, 2)])


def losses() -> None:
    def every(loss: Callable, **options: float) -> Callable:
        return lambda x, y: [loss(x, y, reduction=reduction, **options) for reduction in ("mean", "sum", "none")]

    logits = torch.tensor([[-90.0, 0.0, 90.0, 1.5], [30.0, -0.25, 2.0, -3.0]]).double()
    for name, run, x, y in [
        ("mse", every(F.mse_loss), draw(2, 4), draw(2, 4)),
        ("l1", every(F.l1_loss), draw(2, 4), draw(2, 4)),
        ("huber", every(F.huber_loss, delta=0.75), draw(2, 4), draw(2, 4)),
        ("cross_entropy", every(F.cross_entropy), draw(3, 4), torch.tensor([3, -100, 0])),
        ("binary_cross_entropy", every(F.binary_cross_entropy_with_logits), logits, torch.rand(2, 4).double()),
        ("kl_div", every(F.kl_div), draw(2, 4), torch.rand(2, 4).double()),
    ]:
        case(name, nn.Identity(), [x, y], run)


def optimizers() -> None:
    """Ten steps of a linear layer on ten batches."""
    first, x, y = nn.Linear(3, 2), draw(10, 4, 3), draw(10, 4, 2)
    for key, value in {"x": x, "y": y, **first.state_dict()}.items():
        keep(f"fit.{key}", value)
    optim, schedules = torch.optim, torch.optim.lr_scheduler

    def warm_cosine(optimizer: optim.Optimizer) -> schedules.LRScheduler:
        parts = [schedules.LinearLR(optimizer, 1 / 3, 1, 2), schedules.CosineAnnealingLR(optimizer, 7, 0.01)]
        return schedules.SequentialLR(optimizer, parts, [3])

    runs = {
        "sgd": (lambda p: optim.SGD(p, 0.1, weight_decay=0.1), None),
        "momentum": (lambda p: optim.SGD(p, 0.1, momentum=0.9), None),
        "nesterov": (lambda p: optim.SGD(p, 0.1, momentum=0.8, nesterov=True), None),
        "adam": (lambda p: optim.Adam(p, 0.1), None),
        "adam_decay": (lambda p: optim.Adam(p, 0.1, (0.8, 0.9), 1e-3, 0.1), None),
        "adamw": (lambda p: optim.AdamW(p, 0.1, weight_decay=0.2), None),
        "rmsprop": (lambda p: optim.RMSprop(p, 0.01), None),
        "rmsprop_momentum": (lambda p: optim.RMSprop(p, 0.01, 0.9, 1e-3, 0.1, 0.5), None),
        "step_schedule": (lambda p: optim.SGD(p, 0.1), lambda o: schedules.StepLR(o, 3, 0.5)),
        "warm_cosine": (lambda p: optim.SGD(p, 0.1), warm_cosine),
        "clipped": (lambda p: optim.SGD(p, 0.1), None),
        "thawed": (lambda p: optim.Adam(p, 0.1), None),
    }
    for name, (make, schedule) in runs.items():
        net = nn.Linear(3, 2).double()
        net.load_state_dict(first.state_dict())
        optimizer = make(net.parameters())
        scheduler = schedule and schedule(optimizer)
        for step in range(10):
            net.bias.requires_grad_(name != "thawed" or step >= 4)
            optimizer.zero_grad()
            F.mse_loss(net(x[step]), y[step]).backward()
            if name == "clipped":
                nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()
            if scheduler:
                scheduler.step()
        for key, value in net.state_dict().items():
            keep(f"fit.{name}.{key}", value)


def higher_order(name: str, module: nn.Module, inputs: list[Tensor], run: Callable) -> None:
    """Weights and inputs, and what `run` derives from them."""
    for parameter in module.parameters():
        parameter.data = 0.5 * torch.randn_like(parameter)
    module.double()
    for key, value in module.state_dict().items():
        keep(f"{name}.before.{key}", value)
    for kind, tensors in [("input", inputs), ("output", run(module, *inputs))]:
        for position, tensor in enumerate(tensors):
            keep(f"{name}.{kind}.{position}", tensor)


def gradient_penalty(critic: nn.Module, x: Tensor) -> list[Tensor]:
    (slopes,) = torch.autograd.grad(critic(x.requires_grad_()).sum(), x, create_graph=True)
    penalty = (slopes.flatten(1).norm(dim=1) - 1).square().mean()
    return [penalty, *torch.autograd.grad(penalty, list(critic.parameters()), materialize_grads=True)]


def maml(net: nn.Module, *tasks: Tensor) -> list[Tensor]:
    def loss(weights: dict, x: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(torch.func.functional_call(net, weights, x), labels)

    def adapted(weights: dict, x: Tensor, labels: Tensor, test_x: Tensor, test_labels: Tensor) -> Tensor:
        slopes = torch.func.grad(loss)(weights, x, labels)
        return loss({key: weights[key] - 0.4 * slopes[key] for key in weights}, test_x, test_labels)

    weights = dict(net.named_parameters())
    mean = torch.stack([adapted(weights, *task) for task in zip(*tasks, strict=True)]).mean()
    return [mean, *torch.autograd.grad(mean, list(weights.values()))]


def per_sample(block: nn.Module, xs: Tensor) -> list[Tensor]:
    mask = nn.Transformer.generate_square_subsequent_mask(xs.shape[1]).double()
    each = [torch.autograd.grad(block(x[None], mask).square().mean(), list(block.parameters())) for x in xs]
    return [torch.stack(gradients) for gradients in zip(*each, strict=True)]


def third_derivative(norm: nn.Module, x: Tensor, *directions: Tensor) -> list[Tensor]:
    # Written out, because the third derivative of PyTorch's own layer_norm differs from finite differences.
    centered = x.requires_grad_() - x.mean(-1, keepdim=True)
    rows = centered * (centered.square().mean(-1, keepdim=True) + norm.eps).rsqrt() * norm.weight + norm.bias
    attended = (rows @ rows.T / 2).softmax(-1) @ x
    y = F.gelu(attended).logsumexp(1).prod() + x.std(correction=0)
    for direction in directions:
        y = (torch.autograd.grad(y, x, create_graph=True)[0] * direction).sum()
    return list(torch.autograd.grad(y, x))


def transforms() -> None:
    critic = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.GroupNorm(2, 4),
        nn.SiLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 2, 2),
        nn.Tanh(),
        nn.AvgPool2d(2),
    )
    higher_order("penalty", critic, [draw(3, 2, 6, 6)], gradient_penalty)
    tasks = [part for _ in range(2) for part in (draw(2, 5, 4), torch.randint(3, (2, 5)))]
    higher_order("maml", nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3)), tasks, maml)
    block = nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, activation="gelu", batch_first=True, norm_first=True)
    higher_order("per_sample", block, [draw(3, 5, 8)], per_sample)
    higher_order("third", nn.LayerNorm(4), [draw(3, 4) for _ in range(3)], third_derivative)


def arrays() -> None:
    """Each holds 0, 1, 2, ... in row-major order."""
    ramp = np.arange(24).reshape(2, 3, 4)
    for name, array, version in [
        ("fortran", np.asfortranarray(ramp.astype("<f4")), (1, 0)),
        ("big_endian_fortran", np.asfortranarray(ramp.astype(">i2")), (2, 0)),
        ("big_endian", ramp.astype(">f8"), (3, 0)),
        ("rank_0", np.array(0, "<u8"), (1, 0)),
        ("empty", np.zeros((2, 0, 4), "<f2"), (1, 0)),
        ("complex", ramp.astype("<c8"), (1, 0)),
        ("records", np.zeros(2, [("a", "<f4")]), (1, 0)),
    ]:
        with (DATA / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)


if __name__ == "__main__":
    torch.manual_seed(0)
    for part in (layers, losses, optimizers, transforms, arrays):
        part()
    save_file(saved, DATA / "pytorch.safetensors")
