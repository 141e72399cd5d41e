"""Rolling windows against StreamingLLM as its paper has it: every key is rotated by its place in the cache."""

import numpy as np
import pytest
import torch
from parity.configs import VOCABULARY, decoder
from parity.harness import FLOAT32_TOLERANCE, load_model, make_checkpoint, random_requests
from transformers import DynamicCache
from transformers.models.llama.modeling_llama import rotate_half

HOP = 64


def turned(keys, positions, frequencies):
    angles = (positions * frequencies.double()).repeat(2)
    return (keys.double() * angles.cos() + rotate_half(keys.double()) * angles.sin()).float()


@torch.no_grad()
def streaming_logits(model, tokens, window, sinks):
    cache, rows = DynamicCache(), []
    while tokens:
        if cache.get_seq_length() == sinks + window:
            for layer in cache.layers:
                later = turned(layer.keys[:, :, sinks + HOP :], -HOP, model.model.rotary_emb.inv_freq)
                layer.keys = torch.cat([layer.keys[:, :, :sinks], later], 2)
                layer.values = torch.cat([layer.values[:, :, :sinks], layer.values[:, :, sinks + HOP :]], 2)
        room = sinks + window - cache.get_seq_length()
        rows.append(model(torch.tensor([tokens[:room]]), past_key_values=cache, use_cache=True).logits[0].numpy())
        tokens = tokens[room:]
    return np.concatenate(rows)


def errors_of(bolide, folder, window, sinks, **options):
    """For each row, as a share of the logits' spread."""
    requests = random_requests(VOCABULARY, [sinks + window - 3, 700])
    results = bolide.run(folder, requests, rolling_window=window, attention_sinks=sinks or None, **options)
    model = load_model(folder, "float32", "cpu")
    exact = np.concatenate([streaming_logits(model, r.request.prompt + r.tokens[:-1], window, sinks) for r in results])
    return np.abs(np.concatenate([result.logits for result in results]) - exact).max(axis=1) / exact.std()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_checkpoint(tmp_path_factory.mktemp("rolling"), decoder("qwen3", 4, 2, 64, 136))


@pytest.mark.parametrize(("window", "sinks"), [(128, 4), (131, 0), (150, 70), (128, 64)])
def test_logits_match_the_papers_method(bolide, folder, window, sinks):
    assert errors_of(bolide, folder, window, sinks).max() <= FLOAT32_TOLERANCE


@pytest.mark.parametrize("cache", ["model", "fp8", "int8"])
def test_rolling_adds_no_error_to_a_narrow_cache(bolide, folder, cache):
    window, sinks = 128, 70
    errors = errors_of(bolide, folder, window, sinks, dtype="bfloat16", kv_cache_dtype=cache)
    before, after = errors[sinks + window - 80 : sinks + window], errors[-400:]
    assert after.mean() <= 1.3 * before.mean()
