"""Checkpoints that are easy to load wrongly."""

import json

import numpy as np
import pytest
import torch
from parity.configs import VOCABULARY, decoder, gpt2, small_llama
from parity.harness import Refused, make_checkpoint, random_requests, write_config
from safetensors.torch import load_file, save_file

REQUESTS = random_requests(VOCABULARY, [70])
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


def change_tensors(folder, change):
    file = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(change(tensors), file, metadata={"format": "pt"})


def change_config(folder, **changes):
    write_config(folder, json.loads((folder / "config.json").read_text()) | changes)


def without(name):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if key != name}


def test_every_spelling_of_theta_gives_the_same_logits(bolide, check, tmp_path):
    config = decoder("qwen3", 4, 2, 64, 136, max_position_embeddings=2048)
    folder = make_checkpoint(tmp_path / "model", config, "bfloat16")
    requests = random_requests(VOCABULARY, [1500], echo=False)

    def run(**spelling):
        write_config(folder, config | spelling)
        return bolide.run(folder, requests)

    scaled = {"rope_theta": 1e6, "factor": 2.0}
    expected = run(rope_theta=1e6, rope_scaling={"type": "linear", "factor": 2.0})
    check(folder, expected, "bfloat16")
    for spelling in [
        {"rope_theta": 1e6, "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        {"rope_parameters": scaled | {"type": "linear"}},
        {"rope_parameters": scaled | {"rope_type": "linear"}, "rope_theta": 5.0, "rope_scaling": None},
        {"rope_parameters": {"full_attention": scaled | {"rope_type": "linear"}, "sliding_attention": {}}},
    ]:
        assert np.array_equal(run(**spelling)[0].logits, expected[0].logits), spelling

    default_theta = run(rope_scaling={"type": "linear", "factor": 2.0})
    assert np.abs(default_theta[0].logits[0] - expected[0].logits[0]).max() > 0.3
    with pytest.raises(Refused, match="rope_parameters.rope_type is longrope"):
        run(rope_parameters={"rope_type": "longrope"})


@pytest.mark.parametrize(
    "change",
    [without(HEAD), without(EMBEDDING), lambda tensors: tensors | {HEAD: tensors[EMBEDDING].clone()}, dict],
    ids=["head-absent", "embedding-absent", "head-equal", "head-different"],
)
def test_tied_head(bolide, check, tmp_path, change):
    folder = make_checkpoint(tmp_path / "model", small_llama())
    change_config(folder, tie_word_embeddings=True)
    change_tensors(folder, change)
    check(folder, bolide.run(folder, REQUESTS), "float32")


def test_an_untied_head_is_never_tied_silently(bolide, tmp_path):
    folder = make_checkpoint(tmp_path / "model", small_llama())
    change_tensors(folder, without(HEAD))
    with pytest.raises(Refused, match="lm_head.weight.*tie_word_embeddings is false"):
        bolide.run(folder, REQUESTS)


def test_gpt2_without_its_prefix_and_with_mask_buffers(bolide, check, tmp_path):
    folder = make_checkpoint(tmp_path / "model", gpt2(2, 64))
    buffers = {"h.0.attn.bias": torch.ones(1, 1, 8, 8, dtype=torch.bool), "h.1.attn.masked_bias": torch.tensor(-1e4)}
    change_tensors(folder, lambda tensors: {k.removeprefix("transformer."): v for k, v in tensors.items()} | buffers)
    check(folder, bolide.run(folder, REQUESTS), "float32")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 1}, "does not use: model.layers.1.input_layernorm.weight"),
        ({"attention_bias": False}, "does not use: model.layers.0.self_attn.k_proj.bias"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight"),
        ({"intermediate_size": 320}, r"gate_proj.weight of shape \[320, 136\], found \[328, 136\]"),
    ],
    ids=["extra-layer", "extra-bias", "missing-layer", "wrong-shape"],
)
def test_a_config_that_contradicts_its_tensors_is_refused(bolide, tmp_path, changes, message):
    folder = make_checkpoint(tmp_path / "model", small_llama(attention_bias=True))
    change_config(folder, **changes)
    with pytest.raises(Refused, match=message):
        bolide.run(folder, REQUESTS)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_windows_at_their_edge_and_on_a_cache_hit(bolide, check, tmp_path, dtype):
    folder = make_checkpoint(tmp_path / "model", decoder("mistral", 4, 1, 64, 136, sliding_window=16), dtype)
    requests = random_requests(VOCABULARY, [15, 16, 17, 40, 256, 300], echo=False)
    results = bolide.run(folder, requests, requests)
    assert results[-1].cached_tokens >= 256
    check(folder, results, dtype)


def test_dynamic_rope_reuses_no_keys_of_another_length(bolide, check, tmp_path):
    config = small_llama(max_position_embeddings=160, rope_scaling={"type": "dynamic", "factor": 3.0})
    folder = make_checkpoint(tmp_path / "model", config)
    waves = [random_requests(VOCABULARY, [length], echo=False) for length in [150, 400, 300, 160, 161]]
    assert waves[0][0].prompt == waves[1][0].prompt[:150]
    check(folder, bolide.run(folder, *waves), "float32")


def test_activations_past_the_range_of_float16(bolide, check, tmp_path):
    """Keys and values are cached in the model's type on every device, so large values overflow everywhere."""
    folder = make_checkpoint(tmp_path / "model", small_llama(), "bfloat16")
    name = "model.layers.0.self_attn.v_proj.weight"
    change_tensors(folder, lambda tensors: tensors | {name: tensors[name] * 2**16})
    check(folder, bolide.run(folder, REQUESTS), "bfloat16")
    with pytest.raises(Refused, match="finite"):
        bolide.run(folder, REQUESTS, dtype="float16")
