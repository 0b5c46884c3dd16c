"""Fills a folder with each whole model twice: as safetensors for wspore, and as ONNX with the same weights."""

import argparse
import shutil
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download

RESNET = "timm/resnet18.a1_in1k"
FILES = {
    "MiniLm.safetensors": ("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"),
    "MiniLm.onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "ResNet18.safetensors": (RESNET, "model.safetensors"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in FILES.items():
        shutil.copyfile(hf_hub_download(*source), folder / name)
    resnet = timm.create_model("resnet18", checkpoint_path=folder / "ResNet18.safetensors").eval()
    # An example batch of 1 would be taken for a constant.
    images = torch.zeros(2, 3, 224, 224)
    exported = torch.onnx.export(resnet, (images,), dynamic_shapes=({0: "batch"},), verbose=False)
    exported.save(folder / "ResNet18.onnx")


if __name__ == "__main__":
    main()
