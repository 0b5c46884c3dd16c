"""Writes data/rules.safetensors: `python make_rules.py`. It needs torch, timm, scikit-learn and mindspore.

The optimizers take the ten batches and first weights that make_data.py stored.
"""

from collections.abc import Callable
from pathlib import Path

import mindspore
import numpy as np
import timm.optim
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from sklearn import metrics
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler, swa_utils

DATA = Path(__file__).parent / "data"
FIT = {key[4:]: value.double() for key, value in load_file(DATA / "pytorch.safetensors").items() if key[:4] == "fit."}
saved: dict[str, Tensor] = {}


def keep(name: str, value: object) -> None:
    tensor = torch.as_tensor(value).detach().clone().contiguous()
    saved[name] = tensor.float() if tensor.is_floating_point() else tensor


def linear() -> nn.Linear:
    net = nn.Linear(3, 2).double()
    net.load_state_dict({key: FIT[key] for key in ("weight", "bias")})
    return net


def fit(name: str, make: Callable, schedule: Callable | None = None, average: dict | None = None) -> None:
    net = linear()
    optimizer = make(net)
    scheduler = schedule and schedule(optimizer)
    averaged = swa_utils.AveragedModel(net, **(average or {}))
    for x, y in zip(FIT["x"], FIT["y"], strict=True):
        optimizer.zero_grad()
        F.mse_loss(net(x), y).backward()
        optimizer.step()
        averaged.update_parameters(net)
        if scheduler and scheduler.last_epoch < 9:
            scheduler.step()
    for key, value in (net if average is None else averaged.module).state_dict().items():
        keep(f"fit.{name}.{key}", value)


def fit_in_mindspore(name: str, make: Callable) -> None:
    net = linear().float()
    weights = [mindspore.Parameter(value.detach().numpy().copy(), name=key) for key, value in net.named_parameters()]
    optimizer = make(weights)
    for x, y in zip(FIT["x"].float(), FIT["y"].float(), strict=True):
        gradients = torch.autograd.grad(F.mse_loss(net(x), y), list(net.parameters()))
        optimizer(tuple(mindspore.Tensor(gradient.numpy()) for gradient in gradients))
        net.load_state_dict({weight.name: torch.tensor(weight.asnumpy()) for weight in weights})
    for key, value in net.state_dict().items():
        keep(f"fit.{name}.{key}", value)


def sparse_ftrl(weights: list) -> Callable:
    """On every row. MindSpore's dense CPU kernel drops the L1 term's sign, which its formula and this one have."""
    kernel = mindspore.ops.SparseApplyFtrl(lr=0.2, l1=1.0, l2=0.4, lr_power=-0.5)
    states = [[mindspore.Parameter(np.full(w.shape, first, np.float32)) for first in (0.3, 0)] for w in weights]
    rows = mindspore.Tensor([0, 1], mindspore.int32)
    return lambda gradients: [kernel(w, *own, g, rows) for w, own, g in zip(weights, states, gradients, strict=True)]


def optimizers() -> None:
    def rule(kind: Callable, *settings: object, **named: object) -> Callable:
        return lambda net: kind(net.parameters(), *settings, **named)

    fit("adagrad", rule(optim.Adagrad, 0.1))
    fit("adagrad_decay", rule(optim.Adagrad, 0.1, 0.2, 0.1, 0.3, 1e-3))
    fit("centered", rule(optim.RMSprop, 0.01, centered=True))
    fit("centered_momentum", rule(optim.RMSprop, 0.01, 0.9, 1e-3, 0.1, 0.5, centered=True))
    fit("adadelta", rule(optim.Adadelta, 1.0))
    fit("adadelta_decay", rule(optim.Adadelta, 2.0, 0.8, 1e-3, 0.1))
    fit("adamax", rule(optim.Adamax, 0.1))
    fit("adamax_decay", rule(optim.Adamax, 0.1, (0.8, 0.9), 1e-3, 0.1))
    fit("lamb", rule(timm.optim.Lamb, 0.1, weight_decay=0, max_grad_norm=None, always_adapt=True))
    fit("lamb_decay", rule(timm.optim.Lamb, 0.1, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1, max_grad_norm=None))
    fit("lion", rule(timm.optim.Lion, 0.01))
    fit("lion_decay", rule(timm.optim.Lion, 0.01, (0.5, 0.8), 0.3))
    fit_in_mindspore("proximal", lambda weights: mindspore.nn.ProximalAdagrad(weights, learning_rate=0.1))
    fit_in_mindspore("proximal_l1", lambda weights: mindspore.nn.ProximalAdagrad(weights, 0.3, 0.1, 0.2, 0.4))
    fit_in_mindspore("ftrl", lambda weights: mindspore.nn.FTRL(weights, learning_rate=0.1))
    fit_in_mindspore("ftrl_l1", sparse_ftrl)
    fit_in_mindspore("ftrl_power", lambda weights: mindspore.nn.FTRL(weights, 0.3, 0.2, -0.7, 0.0, 0.4))

    def grouped(net: nn.Linear) -> optim.Optimizer:
        bias = {"params": [net.bias], "lr": 0.3, "weight_decay": 0.0}
        return optim.AdamW([{"params": [net.weight]}, bias], 0.1, weight_decay=0.2)

    sgd = rule(optim.SGD, 0.1)
    fit("groups", grouped, lambda optimizer: lr_scheduler.StepLR(optimizer, 3, 0.5))
    fit("polynomial", sgd, lambda optimizer: lr_scheduler.PolynomialLR(optimizer, 7, 1.5))
    fit("one_cycle", sgd, lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, 10, cycle_momentum=False))
    fit("uniform_average", sgd, average={})
    fit("moving_average", sgd, average={"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.7)})


def plateau_and_scaler() -> None:
    losses = [5, 4, 3.9, 3.95, 4.2, 4, 4, 3, 3.1, 3.1, float("nan"), 3.2, 3.3, 3.3, 3.3, 3.3, 3.3, 3.3, 3.3]
    optimizer = optim.SGD(linear().parameters(), 1.0)
    plateau = lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, 1, 0.05, cooldown=2, min_lr=0.1)
    keep("plateau.losses", losses)
    keep("plateau.rates", [plateau.step(loss) or plateau.get_last_lr()[0] for loss in losses])

    net, scaler, scales = linear().float(), torch.amp.GradScaler("cpu", 8.0, growth_interval=2), []
    optimizer = optim.Adam(net.parameters(), 0.1)
    for step, (x, y) in enumerate(zip(FIT["x"].float(), FIT["y"].float(), strict=True)):
        optimizer.zero_grad()
        scaler.scale(F.mse_loss(net(x), y) * (float("inf") if step in (3, 4) else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    keep("scaler.scales", scales)
    for key, value in net.state_dict().items():
        keep(f"fit.scaled.{key}", value)


def losses() -> None:
    logits, labels = torch.randn(3, 5, 2).double().requires_grad_(), torch.tensor([[4, -100], [0, 2], [2, 1]])
    weights, seed = torch.tensor([0.5, 0.0, 2.0, 1.0, 3.0]).double(), torch.randn(3, 2).double()
    for name, value in {"logits": logits, "labels": labels, "weights": weights, "seed": seed}.items():
        keep(f"smoothed.{name}", value)
    for name, weight, smoothing in [("weighted", weights, 0), ("smoothed", None, 0.2), ("both", weights, 0.3)]:
        for reduction in ("mean", "sum", "none"):
            loss = F.cross_entropy(logits, labels, weight, reduction=reduction, label_smoothing=smoothing)
            keep(f"smoothed.{name}.{reduction}", loss)
            keep(f"smoothed.{name}.{reduction}.grad", torch.autograd.grad((loss * seed).sum(), logits)[0])

    table, tokens = nn.Embedding(4, 3, padding_idx=2), torch.tensor([[2, 0, 3], [0, 2, 2]])
    table.weight.data.normal_()
    rows = table(tokens)
    rows.sin().sum().backward()
    for name, value in {"weight": table.weight, "tokens": tokens, "rows": rows, "grad": table.weight.grad}.items():
        keep(f"padded.{name}", value)


def scores() -> None:
    """Of six classes, 4 is never predicted and 5 never occurs at all."""
    logits, labels = torch.randn(50, 6), torch.randint(5, (50,))
    logits[torch.arange(50), labels] += 1
    logits[:, 4:] -= 9
    labels[[3, 20, 21]] = -100
    keep("scores.logits", logits)
    keep("scores.labels", labels)
    x, y = logits[labels >= 0].double().numpy(), labels[labels >= 0].numpy()
    predicted, classes = x.argmax(1), np.arange(6)
    keep("scores.accuracy", metrics.accuracy_score(y, predicted))
    keep("scores.top_3", metrics.top_k_accuracy_score(y, x, k=3, labels=classes))
    keep("scores.confusion", metrics.confusion_matrix(y, predicted, labels=classes))
    keep("scores.perplexity", F.cross_entropy(logits.double(), labels).exp())
    for average in ("macro", "micro", "weighted", None):
        found = metrics.precision_recall_fscore_support(y, predicted, average=average, zero_division=0)
        for name, value in zip(("precision", "recall", "f1"), found, strict=False):
            keep(f"scores.{name}.{average or 'class'}", value if average else value[2])

    targets = (logits + torch.randn(50, 6)).double().numpy()
    x = logits.double().numpy()
    keep("scores.targets", targets)
    keep("scores.mae", metrics.mean_absolute_error(targets, x))
    keep("scores.mse", metrics.mean_squared_error(targets, x))
    keep("scores.rmse", metrics.root_mean_squared_error(targets.ravel(), x.ravel()))
    keep("scores.binary_f1", metrics.f1_score(targets.ravel() > 0, x.ravel() > 0))


if __name__ == "__main__":
    torch.manual_seed(0)
    for part in (optimizers, plateau_and_scaler, losses, scores):
        part()
    save_file(saved, DATA / "rules.safetensors")
