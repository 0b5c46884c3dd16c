"""exports.py FOLDER [NAME...]: writes small random-weight exports of real architectures as tests.

Each NAME gives NAME_torchscript and NAME_dynamo, one from each of PyTorch's exporters, with PyTorch's outputs at two
input sizes. An export that ONNX Runtime runs to other values is an error.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import diffusers
import numpy as np
import onnx
import torch
import transformers as hf
from onnxruntime import quantization
from torch import Tensor, nn

from layout import Arrays, check, new_test, run, session, write_data_set

# The second data set shows whether a trace generalises.
warnings.simplefilter("ignore", torch.jit.TracerWarning)

VOCABULARY = 100

# The size of each dynamic axis in the two data sets. Models are traced at the first.
SIZES = {
    "batch": (2, 3),
    "tokens": (7, 12),
    "targets": (5, 9),
    "past": (4, 6),
    "total": (11, 18),
    "height": (32, 48),
    "width": (40, 64),
    "rows": (8, 12),
    "columns": (10, 6),
    "samples": (400, 730),
}


def ids(shape: list[int]) -> Tensor:
    return torch.randint(3, VOCABULARY, shape)


def mask(shape: list[int]) -> Tensor:
    """Pads the last axis of every example but the first."""
    padding = torch.arange(shape[0]).view(-1, *[1] * (len(shape) - 1)) * (shape[-1] // 4)
    return (torch.arange(shape[-1]) < shape[-1] - padding).long().expand(shape).contiguous()


def positions(shape: list[int]) -> Tensor:
    return torch.randint(8, (shape[0], 1)) + torch.arange(shape[1])


def segments(shape: list[int]) -> Tensor:
    return torch.randint(2, shape)


@dataclass
class Case:
    opsets: tuple[int | None, int | None]  # TorchScript's and dynamo's
    build: Callable[[], nn.Module]
    inputs: dict[str, tuple]  # a function from a shape to a tensor, then the axes
    outputs: tuple[str, ...] = ("logits",)
    call: Callable = lambda model, **inputs: model(**inputs)

    def sample(self, index: int) -> dict[str, Tensor]:
        return {
            name: draw([SIZES[axis][index] if isinstance(axis, str) else axis for axis in axes])
            for name, (draw, *axes) in self.inputs.items()
        }


class Flat(nn.Module):
    """A case's model with tensors in and tensors out."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case, self.model = case, randomise(case.build())

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.case.call(self.model, **dict(zip(self.case.inputs, inputs)))
        return tuple(outputs[name] for name in self.case.outputs)


@torch.no_grad()
def randomise(model: nn.Module) -> nn.Module:
    """Makes every weight matter: the usual initialisation leaves norms as identities and attention almost uniform."""
    statistics = [item for item in model.named_buffers() if item[0].endswith(("_mean", "_var", ".weight", ".bias"))]
    for name, value in [*model.named_parameters(), *statistics]:
        if value.dim() > 1:
            value.normal_(0, value[0].numel() ** -0.5)
        elif name.endswith(("weight", "_var")):
            value.uniform_(0.7, 1.5)
        else:
            value.normal_(0, 0.1)
    return model.eval()


class Tagger(nn.Module):
    def __init__(self, layer: type[nn.RNNBase], bidirectional: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 16)
        self.rnn = layer(16, 24, num_layers=2, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(48 if bidirectional else 24, 5)

    def forward(self, input_ids: Tensor) -> dict[str, Tensor]:
        x, state = self.rnn(self.embedding(input_ids))
        return {"logits": self.head(x), "state": torch.cat(state) if isinstance(state, tuple) else state}


@torch.jit.script_if_tracing
def ponder(x: Tensor, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Adaptive computation time: the data decide how many steps are taken, and which weights each one uses."""
    spent, steps = torch.zeros(()), torch.zeros((), dtype=torch.int64)
    while bool(spent < 24):
        if bool(x[0, 0] > x[0, 1]):
            x = (x @ left).tanh()
        else:
            x = (x @ right).sin() - x
        spent, steps = spent + x[:, :2].abs().sum() + 0.5, steps + 1
    return x, steps


def halting(layers: nn.ModuleList, x: Tensor) -> dict[str, Tensor]:
    return dict(zip(["y", "steps"], ponder(x, layers[0].weight, layers[1].weight)))


def branching(layers: nn.ModuleList, x: Tensor) -> dict[str, Tensor]:
    """The two data sets take different branches."""
    return {"y": torch.cond(x.square().sum() > 20, lambda x: layers[0](x).tanh(), lambda x: layers[1](x).sin(), (x,))}


def two_layers() -> nn.Module:
    return nn.ModuleList(nn.Linear(8, 8) for _ in range(2))


def transformer(kind: type, **config) -> Callable[[], nn.Module]:
    return lambda: kind(kind.config_class(**config))


def with_cache(model: nn.Module, **inputs: Tensor) -> dict[str, Tensor]:
    cache = hf.DynamicCache([(inputs.pop(f"past_key_{n}"), inputs.pop(f"past_value_{n}")) for n in range(2)])
    outputs = {"logits": model(**inputs, past_key_values=cache).logits}
    for n, layer in enumerate(cache.layers):
        outputs |= {f"present_key_{n}": layer.keys, f"present_value_{n}": layer.values}
    return outputs


def causal(model: nn.Module, source: Tensor, target: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
    position = torch.arange(target.shape[1])
    future, padding = position > position[:, None], attention_mask == 0
    masks = dict(tgt_mask=future, src_key_padding_mask=padding, memory_key_padding_mask=padding)
    return {"hidden": model(source, target, tgt_is_causal=False, **masks)}


EAGER = dict(attn_implementation="eager")
SMALL = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=4, intermediate_size=64)
WORDS = dict(vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2, use_cache=False)
BERT = dict(**SMALL, **WORDS, max_position_embeddings=32)
SEQ2SEQ = dict(d_model=32, encoder_layers=2, decoder_layers=2, encoder_ffn_dim=64, decoder_ffn_dim=64)
SEQ2SEQ |= dict(encoder_attention_heads=4, decoder_attention_heads=4)
RESNET = dict(embedding_size=16, hidden_sizes=[16, 32, 64], depths=[1, 2, 1])
DIFFUSION = dict(block_out_channels=(16, 32), layers_per_block=1, norm_num_groups=4)

TOKENS = {"input_ids": (ids, "batch", "tokens")}
PADDING = {"attention_mask": (mask, "batch", "tokens")}
TEXT = TOKENS | PADDING
TARGETS = {"decoder_input_ids": (ids, "batch", "targets")}
IMAGE = {"pixel_values": (torch.randn, "batch", 3, "height", "width")}
LATENTS = (torch.randn, "batch", 4, "rows", "columns")
CACHE = ["key_0", "value_0", "key_1", "value_1"]
BOXES = ("logits", "pred_boxes")

# fmt: off
CASES = {
    "bert": Case((11, 18), transformer(hf.BertModel, **BERT, **EAGER),
        TEXT | {"token_type_ids": (segments, "batch", "tokens")}, ("last_hidden_state", "pooler_output")),
    "distilbert": Case((14, 23), transformer(hf.DistilBertForMaskedLM, **BERT, hidden_dim=64), TEXT),
    "deberta": Case((13, 20), transformer(hf.DebertaV2ForTokenClassification, **BERT, relative_attention=True,
        position_buckets=8, pos_att_type=["p2c", "c2p"], norm_rel_ebd="layer_norm"), TEXT),
    "gpt2": Case((14, 18), transformer(hf.GPT2LMHeadModel, **BERT), TEXT),
    "llama": Case((17, 23), transformer(hf.LlamaForCausalLM, **BERT, num_key_value_heads=2),
        TOKENS | {"attention_mask": (mask, "batch", "total"), "position_ids": (positions, "batch", "tokens")}
        | {f"past_{name}": (torch.randn, "batch", 2, "past", 8) for name in CACHE},
        ("logits", *(f"present_{name}" for name in CACHE)), with_cache),
    "gemma": Case((18, 24), transformer(hf.Gemma2ForCausalLM, **BERT, **EAGER, num_key_value_heads=1, head_dim=8,
        query_pre_attn_scalar=8, sliding_window=4, attn_logit_softcapping=5.0), TEXT),
    "resnet": Case((11, 18), transformer(hf.ResNetForImageClassification, **RESNET, num_labels=10), IMAGE),
    "mobilenet": Case((12, 19), transformer(hf.MobileNetV2ForImageClassification, depth_multiplier=0.25,
        tf_padding=False, num_labels=10), IMAGE),
    "vit": Case((17, 23), transformer(hf.ViTForImageClassification, **SMALL, image_size=32, patch_size=8,
        num_labels=10), IMAGE, call=lambda model, **inputs: model(**inputs, interpolate_pos_encoding=True)),
    "convnext": Case((15, 20), transformer(hf.ConvNextForImageClassification, num_stages=2, hidden_sizes=[16, 32],
        depths=[2, 1], num_labels=10), IMAGE),
    "swin": Case((16, 21), transformer(hf.SwinForImageClassification, **EAGER, image_size=32, embed_dim=16,
        depths=[2, 1], num_heads=[2, 4], window_size=4, num_labels=10),
        {"pixel_values": (torch.randn, "batch", 3, 32, 32)}),
    "segformer": Case((13, 22), transformer(hf.SegformerForSemanticSegmentation, **EAGER, num_encoder_blocks=2,
        depths=[1, 1], sr_ratios=[2, 1], hidden_sizes=[16, 32], patch_sizes=[7, 3], strides=[4, 2],
        num_attention_heads=[1, 2], mlp_ratios=[2, 2], decoder_hidden_size=16, num_labels=5), IMAGE),
    "detr": Case((16, 18), transformer(hf.DetrForObjectDetection, **SEQ2SEQ, num_queries=6, num_labels=5,
        backbone_config=hf.ResNetConfig(**RESNET, out_features=["stage3"])),
        IMAGE | {"pixel_mask": (mask, "batch", "height", "width")}, BOXES),
    "wav2vec2": Case((14, 21), transformer(hf.Wav2Vec2ForCTC, **SMALL, **WORDS, conv_dim=[16] * 3,
        conv_stride=[5, 2, 2], conv_kernel=[10, 3, 3], num_conv_pos_embeddings=16, num_conv_pos_embedding_groups=4),
        {"input_values": (torch.randn, "batch", "samples")}),
    "whisper": Case((20, 23), transformer(hf.WhisperForConditionalGeneration, **SEQ2SEQ, **WORDS, num_mel_bins=16,
        max_source_positions=20, max_target_positions=32, decoder_start_token_id=1),
        {"input_features": (torch.randn, "batch", 16, 40), "decoder_attention_mask": (mask, "batch", "targets")}
        | TARGETS),
    "lstm": Case((12, 18), lambda: Tagger(nn.LSTM, bidirectional=True), TOKENS, ("logits", "state")),
    "gru": Case((14, 22), lambda: Tagger(nn.GRU, bidirectional=False), TOKENS, ("logits", "state")),
    "t5": Case((13, 23), transformer(hf.T5ForConditionalGeneration, **WORDS, **EAGER, d_model=32, d_kv=8, d_ff=64,
        num_layers=2, num_heads=4, feed_forward_proj="gated-gelu", relative_attention_num_buckets=8,
        relative_attention_max_distance=20), TEXT | TARGETS),
    "bart": Case((19, 20), transformer(hf.BartForConditionalGeneration, **SEQ2SEQ, **WORDS,
        max_position_embeddings=32), TEXT | TARGETS),
    # Tracing nn.MultiheadAttention fixes the sequence lengths.
    "transformer": Case((17, 18), lambda: nn.Transformer(32, 4, 1, 1, 64, batch_first=True),
        {"source": (torch.randn, "batch", 7, 32), "target": (torch.randn, "batch", 5, 32),
        "attention_mask": (mask, "batch", 7)}, ("hidden",), causal),
    "unet": Case((17, 23), lambda: diffusers.UNet2DConditionModel(**DIFFUSION, cross_attention_dim=24,
        attention_head_dim=2, down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D")),
        {"latents": LATENTS, "timestep": (ids, "batch"), "text": (torch.randn, "batch", "tokens", 24)}, ("sample",),
        lambda model, **inputs: model(*inputs.values())),
    "vae": Case((14, 18), lambda: diffusers.AutoencoderKL(**DIFFUSION, down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2), {"latents": LATENTS}, ("sample",),
        lambda model, latents: model.decode(latents)),
    "halting": Case((16, None), two_layers, {"x": (torch.randn, "batch", 8)}, ("y", "steps"), halting),
    "branching": Case((None, 18), two_layers, {"x": (torch.randn, "batch", 8)}, ("y",), branching),
}
# fmt: on

# Their TorchScript exports also give NAME_dynamic_int8 and NAME_qdq.
QUANTISED = ["bert", "resnet"]


def arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def export(case: Case, path: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    model = Flat(case).eval()
    samples = [case.sample(index) for index in range(2)]
    expected = [arrays(dict(zip(case.outputs, model(*sample.values())))) for sample in samples]
    axes = {
        name: {n: axis for n, axis in enumerate(shape) if isinstance(axis, str)}
        for name, (_, *shape) in case.inputs.items()
    }
    torch.onnx.export(
        model,
        tuple(samples[0].values()),
        path,
        input_names=list(case.inputs),
        output_names=list(case.outputs),
        opset_version=case.opsets[dynamo],
        dynamo=dynamo,
        verbose=False,
        **({"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}),
    )
    for index, (inputs, outputs) in enumerate(zip(map(arrays, samples), expected)):
        check(path, inputs, outputs)
        write_data_set(path, index, inputs, outputs)


def clear_of_ties(case: Case, path: Path, index: int) -> Arrays:
    """The best of many draws at keeping activations from rounding ties, where a last-place error costs a whole step."""
    model = onnx.load(path)
    operands = {node.input[0]: node.input[1] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    operands |= {node.input[0]: node.output[1] for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"}
    names = [name for pair in operands.items() for name in pair]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names))
    probe = session(model.SerializeToString())

    def margin(inputs: Arrays) -> float:
        values = probe.run(names, inputs)
        return min(np.abs(x / np.float64(scale) % 1 - 0.5).min() for x, scale in zip(values[::2], values[1::2]))

    return max((arrays(case.sample(index)) for _ in range(1000)), key=margin)


def quantise(case: Case, source: Path, folder: Path, name: str) -> None:
    dynamic, static = new_test(folder, f"{name}_dynamic_int8"), new_test(folder, f"{name}_qdq")
    # With signed weights, ONNX Runtime's sums saturate on a CPU that has AVX2 and no VNNI.
    quantization.quantize_dynamic(source, dynamic, weight_type=quantization.QuantType.QUInt8)
    batches = (arrays(case.sample(index)) for index in range(2))
    calibration = SimpleNamespace(get_next=lambda: next(batches, None))
    quantization.quantize_static(source, static, calibration, op_types_to_quantize=["Conv", "Gemm", "MatMul"])
    for path in dynamic, static:
        for index in range(2):
            inputs = clear_of_ties(case, path, index)
            write_data_set(path, index, inputs, run(path, inputs))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or CASES:
        for exporter, opset in zip(["torchscript", "dynamo"], CASES[name].opsets):
            if opset:
                path = new_test(folder, f"{name}_{exporter}")
                export(CASES[name], path, exporter == "dynamo")
                if name in QUANTISED and exporter == "torchscript":
                    quantise(CASES[name], path, folder, name)
                print(f"{path.parent.name}: opset {opset}", flush=True)
