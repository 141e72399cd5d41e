"""Checkpoints written and decoded by the tools themselves, and the writers in layouts.py against those tools.

A test is skipped if its tool is missing; see tests/requirements-quantizers.txt.
"""

import copy
import dataclasses
import importlib
import importlib.util
import sys
from types import SimpleNamespace

import pytest
import torch
from parity import layouts
from parity.configs import VOCABULARY
from parity.harness import load_model, make_checkpoint, random_requests
from parity.schemes import LLAMA, SCHEMES, compressed_group, write_checkpoint
from transformers import AutoModelForCausalLM, CompressedTensorsConfig, FineGrainedFP8Config

REQUESTS = random_requests(VOCABULARY, [1, 2, 3] * 2)
EVEN_LLAMA = LLAMA | {"intermediate_size": 384}


def import_part(name):
    """Skips the package's own start-up code, which needs an older transformers than these parts do."""
    package = name.split(".")[0]
    if package not in sys.modules:
        spec = importlib.util.find_spec(package) or pytest.skip(f"{package} is not installed")
        sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)


def linear_of(coded):
    linear = torch.nn.Linear(*coded.values.shape[::-1], bias=False)
    linear.weight.data = coded.values
    return linear


def sample(name):
    torch.manual_seed(0)
    layer = SCHEMES[name].layer
    coded = layouts.quantize(torch.randn(128, 256), layer.numbers)
    return layer, coded, layer.write(coded)


def check_tool(bolide, check, tmp_path, name, write, **changes):
    """Runs a checkpoint whose layers `write` packs. It may replace their values with what its tool decodes."""
    scheme = SCHEMES[name]
    scheme = dataclasses.replace(scheme, layer=dataclasses.replace(scheme.layer, write=write), **changes)
    folder, reference = write_checkpoint(scheme, tmp_path)
    check(reference, bolide.run(folder, REQUESTS), "float32", rounds=scheme.rounds)


def assert_same_tensors(ours, theirs):
    torch.testing.assert_close(ours, {name: theirs[name].to(ours[name].dtype) for name in ours}, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["gptq-2", "gptq-3", "gptq-4", "gptq-4-act-order", "gptq-8"])
def test_autogptq(bolide, check, tmp_path, name):
    packer = import_part("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear

    def write(coded):
        (rows, columns), numbers = coded.values.shape, coded.numbers
        layer = packer(numbers.bits, numbers.group or -1, columns, rows, bias=False)
        zeros = coded.zeros.float() + (1 << numbers.bits - 1)
        layer.pack(linear_of(coded), coded.scales, zeros, coded.group_of.int())
        torch.testing.assert_close(layer(torch.eye(columns)).T, coded.values)
        assert_same_tensors(layouts.gptq(coded), layer.state_dict())
        return layer.state_dict()

    check_tool(bolide, check, tmp_path, name, write)


def test_autoawq(bolide, check, tmp_path):
    gemm = import_part("awq.modules.linear.gemm")

    def write(coded):
        group = coded.numbers.group
        layer = gemm.WQLinear_GEMM.from_linear(linear_of(coded), 4, group, False, coded.scales.T, coded.zeros.T + 8)
        decoded = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group)
        torch.testing.assert_close(decoded.T, coded.values)
        assert_same_tensors(layouts.awq(coded), layer.state_dict())
        return layer.state_dict()

    check_tool(bolide, check, tmp_path, "awq", write)


def test_the_fp8_quantizer_of_transformers(bolide, check, tmp_path):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    quantizer = SimpleNamespace(quantization_config=FineGrainedFP8Config())

    def decode(tensors):
        return Fp8Dequantize(quantizer)._dequantize_one(tensors["weight"], tensors["weight_scale_inv"])

    def write(coded):
        torch.testing.assert_close(decode(layouts.fp8(coded)), coded.values)
        written = Fp8Quantize(quantizer).convert({"layer.weight": coded.values})
        tensors = {name.removeprefix("layer."): tensor for name, tensor in written.items()}
        coded.values = decode(tensors)
        return tensors

    settings = quantizer.quantization_config.to_dict()
    check_tool(bolide, check, tmp_path, "fp8-block", write, model=EVEN_LLAMA, settings=settings)


@pytest.mark.parametrize(
    "name",
    [n for n in SCHEMES if n.startswith("compressed") and not n.endswith(("act-order", "mixed"))],
)
def test_compressed_tensors_decodes_our_layers(name):
    tool = pytest.importorskip("compressed_tensors")
    layer, coded, tensors = sample(name)
    layout = SCHEMES[name].settings["format"]
    scheme = tool.quantization.QuantizationScheme(**compressed_group(layer, layout))
    decoded = tool.BaseCompressor.get_value_from_registry(layout).decompress(tensors, scheme)["weight"]
    # FP4 is decoded in bfloat16.
    torch.testing.assert_close(decoded, coded.values.to(decoded.dtype))


@torch.no_grad()
def calibrate_compressed(model, tool):
    """What LLM Compressor's simplest observer does for weights. Static inputs get a scale that saturates a few."""
    utilities = tool.quantization.utils
    for module in model.modules():
        scheme = getattr(module, "quantization_scheme", None)
        if not scheme:
            continue
        weight, numbers = module.weight, scheme.weights
        shape = module.weight_scale.shape if module.weight_scale.ndim == 2 else (1, 1)
        blocks = weight.unflatten(0, (shape[0], -1)).unflatten(2, (shape[1], -1))
        low, high, global_scale = blocks.amin((1, 3)), blocks.amax((1, 3)), None
        if hasattr(module, "weight_global_scale"):
            global_scale = module.weight_global_scale.copy_(utilities.generate_gparam(low.min(), high.max()))
        scale, zero = utilities.calculate_qparams(low, high, numbers, global_scale)
        module.weight_scale.copy_(scale.view_as(module.weight_scale))
        module.weight_zero_point.copy_(zero.view_as(module.weight_zero_point))
        for name, value in (("input_scale", 0.01), ("input_global_scale", 100)):
            if hasattr(module, name):
                getattr(module, name).fill_(value)
        module.quantization_status = tool.quantization.QuantizationStatus.FROZEN


@pytest.mark.parametrize(
    "preset",
    ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "W8A16", "W4A16", "W4A16_ASYM", "W3A16", "W4A8", "NVFP4", "MXFP4A16"],
)
def test_compressed_tensors(bolide, check, tmp_path, preset):
    tool = pytest.importorskip("compressed_tensors")
    model = load_model(make_checkpoint(tmp_path / "plain", EVEN_LLAMA), "float32", "cpu")
    settings = tool.quantization.QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    tool.quantization.apply_quantization_config(model, settings)
    calibrate_compressed(model, tool)
    simulated = copy.deepcopy(model)

    folder, compressor = tmp_path / "quantized", tool.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)

    def reference(dtype, device):
        if "FP4" not in preset:
            decoding = CompressedTensorsConfig(run_compressed=False)
            return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, quantization_config=decoding)
        # The tool decodes FP4 in bfloat16, but simulates it in float32.
        for module in simulated.modules():
            if hasattr(module, "quantization_scheme"):
                module.quantization_scheme.input_activations = None
        return simulated

    rounds = "A16" not in preset and "FP4" not in preset
    check(reference, bolide.run(folder, REQUESTS), "float32", rounds=rounds)


@pytest.mark.parametrize("name", ["modelopt-fp8", "modelopt-fp8-rows", "modelopt-smoothquant", "modelopt-awq"])
def test_model_optimizer_packs_as_we_do(name):
    tool = pytest.importorskip("modelopt.torch.export.quant_utils")
    layer, coded, tensors = sample(name)
    algorithm = {"fp8": "fp8", "rows": "fp8_pc_pt", "smoothquant": "int8_sq", "awq": "int4_awq"}[name.split("-")[-1]]
    packed = tool.to_quantized_weight(coded.values, tensors["weight_scale"], algorithm, block_size=layer.numbers.group)
    assert torch.equal(packed.float(), tensors["weight"].float())


def decode_nvfp4(tensors, shape):
    tool = pytest.importorskip("modelopt.torch.quantization.qtensor")
    return tool.NVFP4QTensor(shape, torch.float32, tensors["weight"]).dequantize(
        scale=tensors["weight_scale"], double_scale=tensors["weight_scale_2"], block_sizes={-1: 16}
    )


def test_model_optimizer_nvfp4(bolide, check, tmp_path):
    tool = pytest.importorskip("modelopt.torch.quantization.qtensor")

    def write(coded):
        torch.testing.assert_close(decode_nvfp4(layouts.model_optimizer(coded), coded.values.shape), coded.values)
        packed, scales, global_scale = tool.NVFP4QTensor.quantize(coded.values, 16)
        tensors = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": global_scale}
        coded.values = decode_nvfp4(tensors, coded.values.shape)
        return tensors

    check_tool(bolide, check, tmp_path, "modelopt-nvfp4", write)


@pytest.mark.parametrize("settings_file", ["hf_quant_config.json", "config.json"])
@pytest.mark.parametrize(
    "recipe",
    [
        "FP8_DEFAULT",
        "FP8_KV",
        "FP8_PER_CHANNEL_PER_TOKEN",
        "FP8_2D_BLOCKWISE_WEIGHT_ONLY",
        "INT8_SMOOTHQUANT",
        "INT8_WEIGHT_ONLY",
        "INT4_AWQ",
    ],
)
def test_model_optimizer(bolide, check, tmp_path, recipe, settings_file):
    tool = pytest.importorskip("modelopt.torch.quantization")
    export = importlib.import_module("modelopt.torch.export.unified_export_hf")
    plain, folder = make_checkpoint(tmp_path / "plain", EVEN_LLAMA), tmp_path / "quantized"
    settings = getattr(tool, recipe + "_CFG")
    if recipe == "FP8_KV":
        settings = tool.FP8_DEFAULT_CFG | {"quant_cfg": tool.FP8_DEFAULT_CFG["quant_cfg"] + settings["quant_cfg"]}
    tokens = torch.randint(VOCABULARY, (2, 16))
    model = tool.quantize(load_model(plain, "float32", "cpu"), settings, lambda model: model(tokens))
    # Exporting begins with this step, which changes the weights of layers that share an input.
    export.requantize_resmooth_fused_llm_layers(model)
    # Simulating and exporting break ties differently, unless the weights have been rounded already.
    for module in model.modules():
        if hasattr(module, "weight_quantizer"):
            module.weight.data = module.weight_quantizer(module.weight.data)
    simulated = copy.deepcopy(model)
    export.export_hf_checkpoint(model, export_dir=folder)
    if settings_file == "config.json":
        (folder / "hf_quant_config.json").unlink()
    rounds = not recipe.endswith(("ONLY", "AWQ"))
    check(lambda dtype, device: simulated, bolide.run(folder, REQUESTS), "float32", rounds=rounds)
