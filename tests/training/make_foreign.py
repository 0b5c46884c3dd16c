"""Writes data/foreign: weight files as PyTorch, MindSpore and NumPy save them.

make_foreign.py torch        needs torch and safetensors
make_foreign.py mindspore    needs mindspore, and so numpy<2
make_foreign.py numpy        needs ml_dtypes
"""

import argparse
import collections
import datetime
import json
import os
import pickle
import sys
import warnings
import zipfile
from pathlib import Path, PurePosixPath
from unittest import mock

import numpy as np

DATA = Path(__file__).parent / "data/foreign"
IDS = [0, 3, 4]
RAMP = np.arange(6).reshape(2, 3)
NUMPY_DTYPES = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8"} | {
    f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class Settings:
    """A class of the user's own."""

    def __init__(self, scale):
        self.scale, self.depth, self.parent = scale, 2, self


class Program:
    """Unpickling this would make a folder."""

    def __reduce__(self):
        return os.mkdir, ("made-by-a-pickle",)


def write_torch():
    import torch
    from safetensors.torch import load_file, save_file
    from torch import nn

    def save(name, contents, legacy=False, protocol=2):
        torch.save(contents, DATA / name, pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy)

    torch.manual_seed(0)
    net = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3), nn.BatchNorm1d(3), nn.PReLU(), nn.LayerNorm(3))
    optimizer = torch.optim.Adam(net.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5, 8])
    (net(torch.tensor(IDS)) * torch.randn(3, 3)).sum().backward()
    optimizer.step()
    np.save(DATA / "torch_output.npy", net.eval()(torch.tensor(IDS)).detach().numpy())

    state = net.state_dict()
    save("net.pt", state)
    save("legacy.bin", state, legacy=True)
    save("parameters.pth", net.state_dict(keep_vars=True), protocol=3)
    save("nested.pt", {"epoch": 3, "state_dict": state})
    save("two_models.pt", {"model": state, "ema": state})
    with mock.patch.object(torch.utils.serialization.config.save, "compute_crc32", False):
        save("no_checksums.pt", state)
    with zipfile.ZipFile(DATA / "net.pt") as old, zipfile.ZipFile(DATA / "deflated.pt", "w") as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED)

    args = argparse.Namespace(lr=0.1, name="é", resume=None, out=PurePosixPath("runs"), device=torch.device("cpu"))
    checkpoint = {
        "epoch": 3,
        "model": {f"module.{name}": tensor for name, tensor in state.items()},
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "best": np.float64(0.75),
        "step": np.int32(-7),
        "args": args,
        "confusion": np.asfortranarray(RAMP.astype(">i2")),
        "history": collections.defaultdict(list, loss=[0.5, np.float32(0.25)], empty=np.zeros(0)),
        "plain": [{1, 2}, frozenset([3]), b"\xff", b"", bytearray(b"a"), 2**80, -(2**40), range(3), torch.Size([2])],
        "about": [torch.__version__, torch.float16, datetime.datetime(2020, 1, 2), collections.deque([1.5])],
    }
    save("checkpoint_2.pt", checkpoint)
    save("checkpoint_4.pt", checkpoint, legacy=True, protocol=4)
    save("checkpoint_5.pt", checkpoint, legacy=True, protocol=5)

    shards = {name: f"pytorch_model-0000{1 + (name > '2')}-of-00002.bin" for name in state}
    for number, shard in enumerate(sorted(set(shards.values()))):
        save(shard, {name: state[name] for name in state if shards[name] == shard}, legacy=number == 1)
    (DATA / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}, indent=2))

    dtypes = {name: torch.from_numpy(RAMP.astype(code)) for name, code in NUMPY_DTYPES.items()}
    dtypes["bf16"] = dtypes["f32"].bfloat16()
    save("dtypes.pt", dtypes)
    save("legacy_dtypes.pt", dtypes, legacy=True)

    base, marked = torch.arange(24.0).reshape(2, 3, 4), nn.Parameter(torch.ones(2))
    marked.no_decay = True
    tagged = base[1, 0]
    tagged.tag = "row"
    views = {
        "whole": base,
        "again": base,
        "row": base[1, 1],
        "column": base[:, :, 2],
        "permuted": base.permute(2, 0, 1),
        "stepped": base[:, ::2, 1::2],
        "expanded": base[1, :, :1].expand(2, 3, 5),
        "windows": base.flatten().unfold(0, 3, 2),
        "scalar": base[1, 2, 3],
        "empty": base[:, 3:],
        "channels_last": base.reshape(1, 2, 3, 4).half().contiguous(memory_format=torch.channels_last),
        "untyped": base.to(torch.uint16)[1].T,
        "marked": marked,
        "tagged": tagged,
    }
    save("views.pt", views)
    save("legacy_views.pt", views, legacy=True)
    dense = {name: view.detach().clone(memory_format=torch.contiguous_format) for name, view in views.items()}
    save_file(dense, DATA / "views.safetensors")
    save("tensor.pt", base)

    unreadable = {
        "complex": torch.ones(1, dtype=torch.complex64),
        "float8": torch.ones(1).to(torch.float8_e4m3fn),
        "sparse": torch.eye(2).to_sparse(),
        "quantised": torch.quantize_per_tensor(torch.ones(1), 0.1, 0, torch.qint8),
        "meta": torch.ones(1, device="meta"),
        "negated": torch.ones(1)._neg_view(),
        "objects": np.array([None]),
    }
    save("unreadable.pt", {"weight": torch.ones(1, 1)} | unreadable)
    save("own_class.pt", {"weight": torch.ones(1, 1), "settings": Settings(torch.full([1], 2.0))})
    save("program.pt", {"weight": torch.ones(1, 1), "program": Program()})
    save("same_name.pt", {"a.b": torch.zeros(1), "a": {"b": torch.ones(1)}})
    save("whole_model.pt", nn.Linear(1, 1))
    # It would store the class's source, with its path.
    with mock.patch.object(torch.serialization, "get_source_lines_and_file", lambda _: (["pass"], 0, "linear.py")):
        save("legacy_whole_model.pt", nn.Identity(), legacy=True)
    torch.jit._script.script(nn.Module()).save(str(DATA / "script.pt"))
    save("adapter_model.bin", load_file(DATA.parent / "lora/adapter_model.safetensors"))


def write_mindspore():
    import mindspore as ms
    from mindspore import nn
    from mindspore.train import serialization

    def save(name, contents, **options):
        ms.save_checkpoint(contents, str(DATA / name), **options)
        (DATA / name).chmod(0o644)

    layers = [nn.Embedding(5, 4), nn.Dense(4, 3), nn.BatchNorm1d(3), nn.PReLU(), nn.LayerNorm([3], epsilon=1e-5)]
    net, random = nn.SequentialCell(layers), np.random.default_rng(0)
    for parameter in net.get_parameters():
        values = random.uniform(0.1 if "variance" in parameter.name else -1, 1, parameter.shape)
        parameter.set_data(ms.Tensor(values, ms.float32))
    np.save(DATA / "mindspore_output.npy", net.set_train(False)(ms.Tensor(IDS)).asnumpy())
    save("net.ckpt", net)
    save("checked.ckpt", net, crc_check=True, append_dict={"epoch_num": 3, "lr": 0.5, "note": "é spore"})
    save("encrypted.ckpt", nn.PReLU(), enc_key=b"0123456789abcdef")

    dtypes = {name: ms.Tensor(RAMP.astype(code)) for name, code in NUMPY_DTYPES.items()}
    dtypes["bf16"] = ms.Tensor(RAMP, ms.bfloat16)
    save("dtypes.ckpt", [{"name": name, "data": tensor} for name, tensor in dtypes.items()])
    # In KiB. It slices at 512 MiB otherwise.
    with mock.patch.object(serialization, "SLICE_SIZE", 1):
        save("sliced.ckpt", [{"name": "weight", "data": ms.Tensor(np.arange(600).reshape(20, 30), ms.float32)}])


def write_numpy():
    import ml_dtypes

    dtypes = {name: RAMP.astype(code) for name, code in (NUMPY_DTYPES | {"bf16": ml_dtypes.bfloat16}).items()}
    np.savez(DATA / "dtypes.npz", **dtypes)
    odd = {name: np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))) for name, array in dtypes.items()}
    np.savez_compressed(DATA / "compressed.npz", **odd | {"bf16": dtypes["bf16"]})
    # It takes 2 GiB otherwise.
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):
        np.savez(DATA / "zip64.npz", **dtypes)
    np.savez(DATA / "labelled.npz", weight=np.ones((1, 1)), labels=np.array(["a"]))
    (DATA / "dtypes.pkl").write_bytes(pickle.dumps({name: dtypes[name] for name in NUMPY_DTYPES}, protocol=5))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    DATA.mkdir(exist_ok=True)
    {"torch": write_torch, "mindspore": write_mindspore, "numpy": write_numpy}[sys.argv[1]]()
