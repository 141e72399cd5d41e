"""Quantized checkpoints of small models, each with the transformers model that it stands for."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from parity import layouts
from parity.configs import decoder
from parity.harness import load_model, make_checkpoint, write_config
from parity.layouts import FP8, Numbers
from safetensors.torch import load_file, save_file

# The inner width leaves a short last group and a short last block.
LLAMA = decoder("llama", 4, 2, 64, 256, intermediate_size=320, attention_bias=True)


@dataclass(frozen=True)
class Layer:
    numbers: Numbers
    write: Callable
    inputs: str | None = None  # fp8 or int8.
    input_group: int = 0
    static: bool = False
    pre_scale: bool = False


@dataclass
class Scheme:
    settings: dict
    layer: Layer | None
    exceptions: dict = field(default_factory=dict)  # By the end of a layer's path. None leaves it as it is.
    file: str = "config.json"
    cache_scales: tuple[str, str] | None = None
    model: dict = field(default_factory=lambda: LLAMA)

    def layer_at(self, path):
        for end, layer in self.exceptions.items():
            if path.endswith(end):
                return layer
        return self.layer if path.endswith(("_proj", "c_attn", "c_fc")) else None

    @property
    def rounds(self):
        return bool(self.cache_scales) or any(
            layer and layer.inputs for layer in [self.layer, *self.exceptions.values()]
        )


def rounded(x, code, group=0, scale=None):
    size = group or x.shape[-1]
    wide = F.pad(x.float(), (0, -x.shape[-1] % size)).unflatten(-1, (-1, size))
    scale = scale or wide.abs().amax(-1, keepdim=True) / (448 if code == "fp8" else 127.5)
    steps = wide / scale
    steps = steps.clamp(-448, 448).to(FP8).float() if code == "fp8" else steps.round().clamp(-128, 127)
    return (steps * scale).flatten(-2)[..., : x.shape[-1]].to(x.dtype)


def round_cache(attention, code, key_scale=None, value_scale=None):
    def hook(_, arguments, options):
        cache = options["past_key_values"]

        def update(key, value, *rest):
            return cache.update(rounded(key, code, scale=key_scale), rounded(value, code, scale=value_scale), *rest)

        return arguments, options | {"past_key_values": SimpleNamespace(update=update)}

    attention.register_forward_pre_hook(hook, with_kwargs=True)


def treat_input(module, layer, column_scales, scale):
    def hook(_, arguments):
        x = arguments[0] if column_scales is None else (arguments[0] * column_scales.to(module.weight.device))
        x = x.to(arguments[0].dtype)
        return rounded(x, layer.inputs, layer.input_group, scale) if layer.inputs else x

    module.register_forward_pre_hook(hook)


def save(tensors, folder):
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, folder / "model.safetensors")


def write_checkpoint(scheme, scratch):
    """Returns the checkpoint's folder, and a function of dtype and device that loads the reference."""
    plain, folder = make_checkpoint(scratch / "plain", scheme.model), scratch / "quantized"
    folder.mkdir()
    decoded, hooks = load_file(plain / "model.safetensors"), []
    stored = dict(decoded)
    for name in list(decoded):
        path = name.removesuffix(".weight")
        if path.endswith("k_proj") and scheme.cache_scales:
            attention, scales = path.removesuffix(".k_proj"), torch.empty(2).uniform_(0.005, 0.03)
            stored |= {f"{attention}.{part}": scales[i].clone() for i, part in enumerate(scheme.cache_scales)}
            hooks.append((attention, round_cache, "fp8", *scales.tolist()))
        if not (layer := scheme.layer_at(path)):
            continue
        oriented = torch.t if ".c_" in path else torch.clone
        coded = layouts.quantize(oriented(stored.pop(name)), layer.numbers)
        tensors = dict(layer.write(coded))
        decoded[name] = oriented(coded.values)
        scale = column_scales = None
        if layer.static:
            # Some inputs saturate. Only gate_proj differs from the other layers that share its input.
            scale = {"fp8": 0.0078125, "int8": 0.03125}[layer.inputs] * (1.25 if "gate" in path else 1)
            tensors["input_scale"] = torch.tensor(scale)
        if layer.pre_scale:
            generator = torch.Generator().manual_seed(int("gate" in path))
            column_scales = torch.empty(coded.values.shape[1]).uniform_(0.5, 1.5, generator=generator)
            tensors["pre_quant_scale"] = column_scales
        stored |= {f"{path}.{part}": tensor for part, tensor in tensors.items()}
        hooks.append((path, treat_input, layer, column_scales, scale))
    save(decoded, plain)
    save(stored, folder)

    config = json.loads((plain / "config.json").read_text())
    if scheme.file == "config.json":
        config["quantization_config"] = scheme.settings
    else:
        (folder / scheme.file).write_text(json.dumps(scheme.settings))
    write_config(folder, config)

    def reference(dtype, device):
        model = load_model(plain, dtype, device)
        for path, install, *arguments in hooks:
            install(model.get_submodule(path), *arguments)
        return model

    return folder, reference


def compressed_group(layer, layout, targets=("Linear",)):
    numbers = layer.numbers
    weights = {"num_bits": numbers.bits, "type": "int" if numbers.kind == "int" else "float"}
    if numbers.block_rows > 1:
        weights |= {"strategy": "block", "block_structure": [numbers.block_rows, numbers.group]}
    elif numbers.group:
        weights |= {"strategy": "tensor_group" if numbers.kind == "nvfp4" else "group", "group_size": numbers.group}
    else:
        weights["strategy"] = "channel" if numbers.block_rows else "tensor"
    weights |= {"symmetric": numbers.symmetric, "actorder": "group" if numbers.act_order else None}
    inputs = layer.inputs and {
        "num_bits": 8,
        "type": "int" if layer.inputs == "int8" else "float",
        "strategy": "tensor" if layer.static else "group" if layer.input_group else "token",
        "group_size": layer.input_group or None,
        "dynamic": not layer.static,
    }
    return {"targets": list(targets), "weights": weights, "input_activations": inputs, "format": layout}


def compressed_layer(layout, numbers, **inputs):
    return Layer(numbers, partial(layouts.compressed_tensors, packed=layout == "pack-quantized"), **inputs)


def compressed(layout, numbers, **inputs):
    layer = compressed_layer(layout, numbers, **inputs)
    groups = {"group_0": compressed_group(layer, None)}
    settings = {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups, "ignore": ["lm_head"]}
    return Scheme(settings, layer)


def mixed_precision():
    """A path beats a regular expression, which beats a class. The head and the embeddings are quantized too."""
    int4 = compressed_layer("pack-quantized", Numbers("int", 4, 32, symmetric=False))
    int8 = compressed_layer("pack-quantized", Numbers("int", 8))
    fp8 = compressed_layer("float-quantized", Numbers("fp8"))
    groups = {
        "one": compressed_group(int8, "pack-quantized", ["model.layers.0.mlp.up_proj", "Embedding"]),
        "some": compressed_group(fp8, "float-quantized", [r"re:.*\.(up|k)_proj$"]),
        "all": compressed_group(int4, "pack-quantized"),
    }
    settings = {"quant_method": "compressed-tensors", "format": "mixed-precision", "config_groups": groups}
    exceptions = {"1.self_attn.o_proj": None, "0.mlp.up_proj": int8, "up_proj": fp8, "k_proj": fp8}
    exceptions |= {"lm_head": int4, "embed_tokens": int8}
    return Scheme(settings | {"ignore": [r"re:model\.layers\.1\..*o_proj"]}, int4, exceptions)


def with_fp8_cache(scheme):
    scheme.settings["kv_cache_scheme"] = {"type": "float", "num_bits": 8, "strategy": "tensor", "dynamic": False}
    scheme.cache_scales = ("k_scale", "v_scale")
    return scheme


def optimized(algorithm, numbers, cache=False, **inputs):
    settings = {
        "quant_algo": algorithm,
        "group_size": numbers.group or None,
        "exclude_modules": ["lm_head", "*.1.mlp*"],
    }
    return Scheme(
        {"quantization": settings | {"kv_cache_quant_algo": "FP8" if cache else None}},
        Layer(numbers, layouts.model_optimizer, **inputs),
        {f"1.mlp.{part}_proj": None for part in ("gate", "up", "down")},
        file="hf_quant_config.json",
        cache_scales=("k_proj.k_scale", "v_proj.v_scale") if cache else None,
    )


def optimized_by_layer():
    layers = {"self_attn.q_proj": Layer(NVFP4, layouts.model_optimizer, pre_scale=True)}
    layers["mlp.up_proj"] = Layer(NVFP4, layouts.model_optimizer)
    layers["mlp.down_proj"] = Layer(Numbers("int"), layouts.model_optimizer)
    paths = {f"model.layers.1.{name}": layer for name, layer in layers.items()}
    algorithms = [{"quant_algo": name} for name in ("NVFP4_AWQ", "W4A16_NVFP4", "W8A16")]
    settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": dict(zip(paths, algorithms, strict=True))}
    return Scheme(settings, None, paths)


def gptq(bits, group, symmetric=True, act_order=False, version=1, more=None, **options):
    settings = {"bits": bits, "group_size": group or -1, "sym": symmetric, "desc_act": act_order} | (more or {})
    if "file" not in options:
        settings |= {"quant_method": "gptq", "checkpoint_format": "gptq" if version == 1 else "gptq_v2"}
    numbers = Numbers("int", bits, group, symmetric=symmetric, act_order=act_order)
    return Scheme(settings, Layer(numbers, partial(layouts.gptq, version=version)), **options)


def fp8(numbers, static=False):
    settings = {"quant_method": "fp8", "activation_scheme": "static" if static else "dynamic"}
    if numbers.group:
        settings["weight_block_size"] = [numbers.block_rows, numbers.group]
    return Scheme(settings, Layer(numbers, layouts.fp8, "fp8", numbers.group, static))


FP8_TENSOR, FP8_ROWS, FP8_BLOCKS = Numbers("fp8", block_rows=0), Numbers("fp8"), Numbers("fp8", 8, 128, 128)
NVFP4 = Numbers("nvfp4", 4, 16)
GPT2 = {"model_type": "gpt2", "vocab_size": 523, "n_embd": 128, "n_head": 2, "n_layer": 2}

SCHEMES = {
    "compressed-fp8-static": compressed("float-quantized", FP8_TENSOR, inputs="fp8", static=True),
    "compressed-fp8-dynamic": compressed("float-quantized", FP8_ROWS, inputs="fp8"),
    "compressed-fp8-block": compressed("float-quantized", FP8_BLOCKS, inputs="fp8", input_group=128),
    "compressed-fp8-cache": with_fp8_cache(compressed("naive-quantized", FP8_ROWS)),
    "compressed-w8a8": compressed("int-quantized", Numbers("int"), inputs="int8"),
    "compressed-w8a8-static": compressed("int-quantized", Numbers("int", block_rows=0), inputs="int8", static=True),
    "compressed-w8a8-zeros": compressed("int-quantized", Numbers("int", symmetric=False), inputs="int8"),
    "compressed-w8a16": compressed("pack-quantized", Numbers("int")),
    "compressed-w4a16": compressed("pack-quantized", Numbers("int", 4, 64)),
    "compressed-w4a16-zeros": compressed("pack-quantized", Numbers("int", 4, 32, symmetric=False)),
    "compressed-w4a16-act-order": compressed("pack-quantized", Numbers("int", 4, 64, act_order=True)),
    "compressed-w5a16-zeros": compressed("pack-quantized", Numbers("int", 5, symmetric=False)),
    "compressed-nvfp4": compressed("nvfp4-pack-quantized", NVFP4),
    "compressed-mxfp4": compressed("mxfp4-pack-quantized", Numbers("mxfp4", 4, 32)),
    "compressed-mixed": mixed_precision(),
    "modelopt-fp8": optimized("FP8", FP8_TENSOR, cache=True, inputs="fp8", static=True),
    "modelopt-fp8-rows": optimized("FP8_PER_CHANNEL_PER_TOKEN", FP8_ROWS, inputs="fp8"),
    "modelopt-smoothquant": optimized(
        "W8A8_SQ_PER_CHANNEL", Numbers("int"), inputs="int8", static=True, pre_scale=True
    ),
    "modelopt-awq": optimized("W4A16_AWQ", Numbers("int", 4, 64), pre_scale=True),
    "modelopt-nvfp4": optimized("NVFP4", NVFP4),
    "modelopt-mixed": optimized_by_layer(),
    "gptq-2": gptq(2, 32, symmetric=False),
    "gptq-3": gptq(3, 64, symmetric=False, act_order=True),
    "gptq-4": gptq(4, 128, file="quantize_config.json"),
    "gptq-4-act-order": gptq(4, 128, act_order=True),
    "gptq-4-v2": gptq(4, 32, symmetric=False, version=2),
    "gptq-8": gptq(8, 0, symmetric=False),
    "gptq-gpt2": gptq(4, 64, act_order=True, model=GPT2),
    "gptq-dynamic": gptq(
        4,
        64,
        more={"dynamic": {r"-:.*o_proj": {}, r"+:.*\.v_proj": {"bits": 8, "group_size": 32}}, "lm_head": True},
        exceptions={
            "o_proj": None,
            "lm_head": Layer(Numbers("int", 4, 64), layouts.gptq),
            "v_proj": Layer(Numbers("int", 8, 32), layouts.gptq),
        },
    ),
    "awq": Scheme(
        {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM", "modules_to_not_convert": ["o_proj"]},
        Layer(Numbers("int", 4, 64, symmetric=False), layouts.awq),
        {"o_proj": None},
    ),
    "fp8-static": fp8(FP8_TENSOR, static=True),
    "fp8-rows": fp8(FP8_ROWS),
    "fp8-block": fp8(FP8_BLOCKS),
}
