import json
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from parity.configs import VOCABULARY, gpt2
from parity.harness import DEVICE, Bolide, make_checkpoint, random_requests
from quantize.fixtures import make_model, windows_of, write_text
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

MODELS = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "qwen3": {"family": "qwen3", "hidden_size": 192, "tie_word_embeddings": True},
    "qwen2": {"family": "qwen2", "dtype": "bfloat16", "tie_word_embeddings": True},
}
# The format, whether it is calibrated, and how far its logits may be from the original's as a share of their spread.
METHODS = {
    "fp8": ("fp8", False, 0.25),
    "fp8-static": ("fp8", True, 0.25),
    "smoothquant": ("smoothquant", True, 0.1),
    "awq": ("awq", True, 0.5),
    "int4": ("int4", False, 0.5),
}


@pytest.fixture
def quantize(bolide, tmp_path):
    def run(model, name, *flags):
        bolide("quantize", model, "--format", name, "--output", tmp_path / name, "--device", DEVICE, *flags)
        return tmp_path / name

    return run


@torch.no_grad()
def their_logits(folder, tokens):
    model, loading = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(loading.values()), loading
    return model(torch.tensor([tokens])).logits[0].numpy()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_transformers_loads_the_output_and_agrees(binaries, quantize, text, tmp_path, name, method):
    pytest.importorskip("compressed_tensors")
    model = make_model(tmp_path / "model", **MODELS[name])
    format_name, calibrated, tolerance = METHODS[method]
    flags = ["--calibration", text, "--context", 100, "--max-windows", 3] * calibrated
    output = quantize(model, format_name, *flags, *["--max-shard-bytes", 100_000] * (name == "qwen3"))
    assert (output / "model.safetensors.index.json").exists() == (name == "qwen3")

    [result] = Bolide(binaries / "write_logits", tmp_path).run(
        output, random_requests(VOCABULARY, [60]), dtype="float32"
    )
    tokens = result.request.prompt + result.tokens[:-1]
    theirs, original = their_logits(output, tokens), their_logits(model, tokens)

    def distance(logits):
        return np.sqrt(np.square(logits - theirs).mean()) / original.std()

    assert 0 < distance(original) < tolerance
    # An activation next to a tie may round either way, and every later token then sees the difference.
    assert distance(result.logits) < (1e-4 if method in ("awq", "int4") else 0.6 * distance(original))


@pytest.fixture(scope="module")
def outliers(model, tmp_path_factory):
    """A few channels after each norm are 30 times larger than the rest."""
    folder = shutil.copytree(model, tmp_path_factory.mktemp("outliers") / "model")
    tensors = load_file(model / "model.safetensors")
    for name, tensor in tensors.items():
        if "layernorm" in name:
            tensor[::32] *= 30
        elif any(part in name for part in ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj")):
            tensor[:, ::32] /= 10
    save_file(tensors, folder / "model.safetensors")
    return folder


def test_awq_beats_plain_rounding(quantize, perplexity, outliers, text, tmp_path):
    other_text = write_text(tmp_path / "other.txt", 500, seed=1)
    outputs = quantize(outliers, "awq", "--calibration", other_text), quantize(outliers, "int4")
    awq, plain = (perplexity(output, text, "--against", outliers)["against"]["kl_divergence"] for output in outputs)
    assert awq < 0.5 * plain
    assert (outputs[0] / "config.json").read_text() == (outputs[1] / "config.json").read_text()


def test_smoothquant_tames_outlier_channels(quantize, outliers, text):
    gains = load_file(quantize(outliers, "smoothquant", "--calibration", text) / "model.safetensors")
    gain = gains["model.layers.1.input_layernorm.weight"].abs()
    assert gain[::32].mean() < 5 * gain.median()


@torch.no_grad()
def test_static_scales_cover_the_calibration_text(quantize, model, text):
    stored = load_file(quantize(model, "fp8", "--calibration", text) / "model.safetensors")
    original, peaks = AutoModelForCausalLM.from_pretrained(model), {}
    for name, module in original.named_modules():
        if name.endswith("_proj"):
            seen = peaks[f"{name}.input_scale"] = []
            module.register_forward_pre_hook(lambda _, inputs, seen=seen: seen.append(inputs[0].abs().max().item()))
    for window in windows_of(model, text, 512):
        original(window)
    found = {name: tensor.item() for name, tensor in stored.items() if name.endswith("input_scale")}
    assert found == pytest.approx({name: max(seen) / 448 for name, seen in peaks.items()}, rel=1e-3)


def test_text_files_are_copied_and_the_group_fits(bolide, tmp_path):
    model = make_model(tmp_path / "model", intermediate_size=160)
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")
    output = tmp_path / "new" / "sortie é"
    done = bolide("quantize", model, "--format", "int4", "--output", f"{output}/")
    assert "14 matrices in int4/32" in done.stdout and "quantizing: 100%" in done.stderr
    for name in ("tokenizer.json", "chat_template.jinja", "generation_config.json"):
        assert (output / name).read_bytes() == (model / name).read_bytes()
    assert json.loads((output / "config.json").read_text())["intermediate_size"] == 160


def test_refusals_leave_nothing_behind(bolide, quantize, model, text, tmp_path):
    def error(source, name, *flags, output=tmp_path / "parent/output"):
        return bolide.error("quantize", source, "--format", name, "--output", output, *flags)

    (tmp_path / "parent").mkdir()
    assert "awq needs calibration" in error(model, "awq")
    assert "smoothquant needs calibration" in error(model, "smoothquant")
    assert "uses no calibration" in error(model, "int4", "--calibration", text)
    assert 'found "gptq"' in error(model, "gptq")
    assert "multiples of 16" in error(make_model(tmp_path / "odd", intermediate_size=200), "int4")
    assert "Conv1D" in error(make_checkpoint(tmp_path / "gpt2", gpt2(2, 64)), "fp8")
    quantized = quantize(model, "fp8")
    assert "quantized already" in error(quantized, "int4")
    assert "never overwritten" in error(model, "int4", output=quantized)
    for flags in (["--quantize", "fp8"], ["--context", "64"]):
        assert flags[0] in bolide.error("quantize", model, "--format", "fp8", "--output", "x", *flags, status=2)

    broken = shutil.copytree(model, tmp_path / "broken")
    tensors = load_file(model / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"][5, 7] = float("nan")
    save_file(tensors, broken / "model.safetensors")
    assert "layers.1.mlp.up_proj.weight has values that are not finite" in error(broken, "fp8")
    assert "not finite on the calibration text" in error(broken, "awq", "--calibration", text, "--max-windows", 1)
    assert list((tmp_path / "parent").iterdir()) == []


def test_a_failed_write_leaves_nothing_behind(binaries, model, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = [binaries / "bolide", "quantize", model, "--format", "fp8", "--output", tmp_path / "output"]
    done = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "model.safetensors: File too large" in done.stderr
    assert list(tmp_path.iterdir()) == []
