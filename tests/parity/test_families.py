"""Logits of fully randomized models, with several chunked prompts sharing steps with decoding."""

import pytest
from parity.configs import LLAMA3_ROPE, VOCABULARY, decoder, gpt2, small_llama
from parity.harness import DEVICE, make_checkpoint, random_requests

SHORT_LLAMA3_ROPE = LLAMA3_ROPE | {"original_max_position_embeddings": 128}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
SLIDING = {"use_sliding_window": True, "sliding_window": 75}

MODELS = {
    "gpt2-64": gpt2(3, 64),
    "gpt2-128": gpt2(2, 128, n_inner=200, scale_attn_by_inverse_layer_idx=True, activation_function="gelu"),
    "gpt2-14": gpt2(3, 14, scale_attn_weights=False, tie_word_embeddings=False, activation_function="relu"),
    "llama-64x1": decoder("llama", 3, 3, 64, 216, attention_bias=True, mlp_bias=True),
    "llama-64x4": decoder("llama", 8, 2, 64, 256, tie_word_embeddings=True, intermediate_size=512),
    "llama-128x4": decoder("llama", 8, 2, 128, 200, rope_theta=5e5, rope_scaling=SHORT_LLAMA3_ROPE),
    "llama-10x7": decoder("llama", 7, 1, 10, 77, intermediate_size=101, hidden_act="gelu_pytorch_tanh"),
    "mistral-128x4": decoder("mistral", 4, 1, 128, 200, sliding_window=100),
    "qwen2-64x7": decoder("qwen2", 14, 2, 64, 168, tie_word_embeddings=True, max_window_layers=1, **SLIDING),
    "qwen2-128x7": decoder("qwen2", 7, 1, 128, 168, rope_theta=1e6, rope_scaling=YARN),
    "qwen3-128x4": decoder("qwen3", 8, 2, 128, 200, rope_theta=1e6),
    "qwen3-64x1": decoder(
        "qwen3", 2, 2, 64, 136, attention_bias=True, layer_types=["sliding_attention", "full_attention"], **SLIDING
    ),
    "qwen3-22x4": decoder("qwen3", 4, 1, 22, 90, intermediate_size=101),
}

ROPES = {
    "linear": {"max_position_embeddings": 128, "rope_scaling": {"type": "linear", "factor": 4.0}},
    # The prompts end before this length, while decoding crosses it, and far past it.
    "dynamic": {"max_position_embeddings": 134, "rope_scaling": {"type": "dynamic", "factor": 4.0}},
    "llama3": {"rope_parameters": SHORT_LLAMA3_ROPE | {"rope_theta": 5e4}},
    "yarn": {"max_position_embeddings": 128, "rope_scaling": {"type": "yarn", "factor": 4.0}},
    "yarn-betas": {"rope_parameters": YARN | {"beta_fast": 8, "beta_slow": 2, "truncate": False}},
    "yarn-mscale": {"rope_parameters": YARN | {"mscale": 1.5, "mscale_all_dim": 0.7}},
    "yarn-attention-factor": {"rope_parameters": YARN | {"attention_factor": 0.8, "factor": None}},
}

REQUESTS = random_requests(VOCABULARY, [331, 130, 1, 67])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", MODELS)
def test_family(bolide, check, tmp_path, name, dtype):
    # Between them, a model's three runs cover shards, both spellings of its config, and narrow and wide steps.
    shard_size = "200KB" if dtype == "bfloat16" else "1GB"
    folder = make_checkpoint(tmp_path / "model", MODELS[name], dtype, shard_size, respell=dtype == "float16")
    results = bolide.run(folder, REQUESTS, max_step_tokens=50 if dtype == "float16" else 200)
    check(folder, results, dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ROPES)
def test_rope(bolide, check, tmp_path, name, dtype):
    folder = make_checkpoint(tmp_path / "model", small_llama(**ROPES[name]), dtype)
    check(folder, bolide.run(folder, REQUESTS, max_step_tokens=100), dtype)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_two_layers_of_llama_8b_at_8k_context(bolide, check, tmp_path):
    config = decoder("llama", 32, 8, 128, 4096, intermediate_size=14336, vocab_size=2000, rms_norm_eps=1e-5)
    config |= {"max_position_embeddings": 131072, "rope_theta": 500000.0, "rope_scaling": LLAMA3_ROPE}
    folder = make_checkpoint(tmp_path / "model", config, "bfloat16", device="cuda")
    long, *short = random_requests(2000, [8192, 700, 33])
    results = bolide.run(folder, [long], short, kv_cache_tokens=16384)
    check(folder, results[:1], "bfloat16", device="cuda")
    check(folder, results[1:], "bfloat16", device="cuda")
