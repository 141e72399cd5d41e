"""Logits of quantized checkpoints, and what happens to broken ones. Needs none of the tools that write them."""

import json
import subprocess

import pytest
import torch
from parity.configs import VOCABULARY
from parity.harness import Refused, load_model, make_checkpoint, random_requests
from parity.schemes import LLAMA, SCHEMES, round_cache, save, write_checkpoint
from safetensors.torch import load_file

LONG_REQUESTS = random_requests(VOCABULARY, [70, 1])
# Where activations are rounded, the rows that agree are those before a request's first chance difference.
SHORT_REQUESTS = random_requests(VOCABULARY, [1, 2, 3] * 3)


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_scheme(bolide, check, tmp_path, name, dtype):
    scheme = SCHEMES[name]
    folder, reference = write_checkpoint(scheme, tmp_path)
    requests = SHORT_REQUESTS if scheme.rounds and dtype == "float32" else LONG_REQUESTS
    check(reference, bolide.run(folder, requests, dtype=dtype), dtype, rounds=scheme.rounds)


def nearest(weight, name):
    if name == "int4":
        groups = []
        for group in weight.split(128, dim=1):
            low, high = group.amin(1, keepdim=True).clamp(max=0), group.amax(1, keepdim=True).clamp(min=0)
            scale = (high - low) / 15
            zero = (-low / scale - 8).round() + 8
            groups.append((((group / scale).round() + zero).clamp(0, 15) - zero) * scale)
        return torch.cat(groups, dim=1)
    scale = weight.abs().amax(1, keepdim=True) / (448 if name == "fp8" else 127.5)
    steps = weight / scale
    return (steps.to(torch.float8_e4m3fn).float() if name == "fp8" else steps.round().clamp(-128, 127)) * scale


@pytest.mark.parametrize("name", ["fp8", "int8", "int4"])
def test_quantizing_on_load_rounds_only_the_layers(bolide, check, tmp_path, name):
    folder = make_checkpoint(tmp_path / "model", LLAMA)
    results = bolide.run(folder, LONG_REQUESTS, quantize=name)
    tensors = load_file(folder / "model.safetensors")
    save({key: nearest(x, name) if key.endswith("_proj.weight") else x.clone() for key, x in tensors.items()}, folder)
    check(folder, results, "float32")


@pytest.mark.parametrize("code", ["fp8", "int8"])
def test_cache_dtype(bolide, check, tmp_path, code):
    folder = make_checkpoint(tmp_path / "model", LLAMA)

    def reference(dtype, device):
        model = load_model(folder, dtype, device)
        for layer in model.model.layers:
            round_cache(layer.self_attn, code, *[1.0, 1.0] * (code == "fp8"))
        return model

    check(reference, bolide.run(folder, SHORT_REQUESTS, kv_cache_dtype=code), "float32", rounds=True)


def test_a_quantized_checkpoint_is_not_quantized_again(bolide, tmp_path):
    folder, _ = write_checkpoint(SCHEMES["awq"], tmp_path)
    with pytest.raises(Refused, match="already quantized"):
        bolide.run(folder, SHORT_REQUESTS, quantize="int8")


def test_gptq_may_store_biases_of_zero_that_the_model_lacks(bolide, check, tmp_path):
    folder, reference = write_checkpoint(SCHEMES["gptq-4"], tmp_path)
    tensors, name = load_file(folder / "model.safetensors"), "model.layers.0.mlp.down_proj.bias"
    tensors = {key: tensor.clone() for key, tensor in tensors.items()}
    save(tensors | {name: torch.zeros(256).half()}, folder)
    check(reference, bolide.run(folder, LONG_REQUESTS), "float32")
    save(tensors | {name: torch.ones(256).half()}, folder)
    with pytest.raises(Refused, match=name):
        bolide.run(folder, LONG_REQUESTS)


@pytest.mark.parametrize(
    "name",
    [
        "compressed-fp8-static",
        "compressed-w4a16-zeros",
        "compressed-w4a16-act-order",
        "compressed-nvfp4",
        "modelopt-smoothquant",
        "modelopt-nvfp4",
        "gptq-3",
        "awq",
        "fp8-block",
    ],
)
def test_each_tensor_of_a_layer_is_checked(binaries, tmp_path, name):
    folder, _ = write_checkpoint(SCHEMES[name], tmp_path)
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    parts = [key for key in tensors if key.startswith("model.layers.0.mlp.up_proj.")]
    assert len(parts) >= 2
    for part in parts:
        tensor = tensors[part]
        variants = [tensors | {part: tensor.flatten().repeat(2)}, tensors | {part: tensor.float().to(torch.int16)}]
        if not part.endswith(("weight_shape", "pre_quant_scale")):
            variants.append({key: tensor for key, tensor in tensors.items() if key != part})
        for variant in variants:
            save(variant, folder)
            command = [binaries / "bolide", "inspect", folder, "--json", "--device", "cpu"]
            (problem,) = json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)["problems"]
            assert part in problem


@pytest.mark.parametrize(
    ("name", "part", "value", "message"),
    [
        ("gptq-4", "qzeros", 0, "is symmetric"),
        ("gptq-4-act-order", "g_idx", 1, "should make 2 groups of 128 columns"),
        ("gptq-4-act-order", "g_idx", -7, "into group -7"),
        ("compressed-w4a16", "weight_shape", 64, r"found \[64, 64\]"),
        ("fp8-static", "input_scale", 0, "positive and finite"),
        ("modelopt-nvfp4", "weight_scale_2", float("nan"), "positive and finite"),
    ],
)
def test_values_that_contradict_the_settings_are_refused(bolide, tmp_path, name, part, value, message):
    folder, _ = write_checkpoint(SCHEMES[name], tmp_path)
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / "model.safetensors").items()}
    tensors[f"model.layers.0.mlp.up_proj.{part}"].fill_(value)
    save(tensors, folder)
    with pytest.raises(Refused, match=message):
        bolide.run(folder, SHORT_REQUESTS)
