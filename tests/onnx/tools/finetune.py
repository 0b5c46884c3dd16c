"""finetune.py FOLDER: writes classifiers as NAME/model.onnx, and PyTorch's training of each as NAME/run.safetensors.

The run holds a batch under the model's input names, its `labels`, and `losses`: the mean cross-entropy before each of
10 steps of Adam on that batch. The model is in eval mode, so batch norm's statistics are constants.
"""

import sys
from pathlib import Path

import onnx
import torch
import transformers as hf
from exports import BERT, IMAGE, RESNET, TEXT, Case, Flat, arrays, transformer
from safetensors.torch import save_file

from layout import check, new_test

CLASSES = 4
CASES = {
    "bert": Case((17, None), transformer(hf.BertForSequenceClassification, **BERT, num_labels=CLASSES), TEXT),
    "cnn": Case((17, None), transformer(hf.ResNetForImageClassification, **RESNET, num_labels=CLASSES), IMAGE),
}

if __name__ == "__main__":
    for name, case in CASES.items():
        torch.manual_seed(0)
        model, batch = Flat(case).eval(), case.sample(1)
        inputs = tuple(batch.values())
        labels = torch.randperm(CLASSES)[: len(inputs[0])]

        # Constant folding would merge batch norms into convolutions, and Adam's steps depend on the parametrisation.
        path = new_test(Path(sys.argv[1]), name)
        names = dict(input_names=list(batch), output_names=["logits"])
        torch.onnx.export(
            model, inputs, path, opset_version=case.opsets[0], dynamo=False, do_constant_folding=False, **names
        )
        check(path, arrays(batch), arrays({"logits": model(*inputs)[0]}))
        initializers = {tensor.name for tensor in onnx.load(path).graph.initializer}
        assert initializers >= dict(model.named_parameters()).keys(), f"{name}: the export lost a parameter"

        optimizer, losses = torch.optim.Adam(model.parameters(), lr=1e-3), []
        for _ in range(10):
            loss = torch.nn.functional.cross_entropy(model(*inputs)[0], labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        save_file(batch | {"labels": labels, "losses": torch.tensor(losses)}, path.with_name("run.safetensors"))
        print(name, *(f"{loss:.4f}" for loss in losses))
