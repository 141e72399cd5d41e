"""Configs give the model that transformers builds from them, or are refused by name."""

import json
import subprocess

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

FAMILIES = {
    "gpt2": "GPT2LMHeadModel",
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
}


def describe(binaries, folder):
    return subprocess.run([binaries / "describe_model", folder], capture_output=True, text=True, timeout=60)


def check_against_transformers(binaries, folder):
    config = AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    window = getattr(config, "sliding_window", None) or 0
    layer_types = getattr(config, "layer_types", ["sliding_attention"] * config.num_hidden_layers)

    result = describe(binaries, folder)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {
        "architecture": type(model).__name__,
        "parameters": model.num_parameters(),
        "vocabulary": config.vocab_size,
        "max_context": config.max_position_embeddings,
        "windows": [window if kind == "sliding_attention" else 0 for kind in layer_types],
    }


@pytest.mark.parametrize("model_type", FAMILIES)
def test_absent_keys_have_the_defaults_of_transformers(binaries, tmp_path, model_type):
    config = {"model_type": model_type}
    if model_type.startswith("qwen"):
        config |= {"use_sliding_window": True, "num_attention_heads": 64}
    (tmp_path / "config.json").write_text(json.dumps(config))
    check_against_transformers(binaries, tmp_path)


def test_public_configs_build_or_are_refused_by_name(binaries, public_data):
    built = refused = 0
    for file in sorted(public_data.glob("model-configs/*/config.json")):
        config = json.loads(file.read_text())
        if config.get("quantization_config", {}).get("quant_method") == "mxfp4":
            cause = "quant_method is mxfp4"
        elif config["model_type"] not in FAMILIES:
            cause = config.get("architectures", [config["model_type"]])[0] + " is not supported"
        else:
            check_against_transformers(binaries, file.parent)
            built += 1
            continue
        result = describe(binaries, file.parent)
        assert result.returncode == 1 and cause in result.stderr, f"{file}: {result.stderr}"
        refused += 1
    print(f"{built} built, {refused} refused")
    assert built and refused
