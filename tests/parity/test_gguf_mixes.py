"""The benchmark's GGUF files in the common mixes. This needs neither the gguf package nor the network."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from parity.configs import LLAMA3_ROPE, VOCABULARY, decoder
from parity.harness import random_requests, write_config
from safetensors.numpy import save_file

write_gguf = runpy.run_path(str(Path(__file__).parents[2] / "bench/gguf_checkpoint.py"))["write"]

NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def fields(packed, bits, stride):
    """Each run of `stride` bytes gives its lowest bit fields, then its next ones."""
    runs = packed.reshape(len(packed), -1, 1, stride).astype(np.int32)
    return (runs >> np.arange(0, 8, bits)[:, None] & (1 << bits) - 1).reshape(len(packed), -1)


def half(blocks, at):
    return blocks[:, at : at + 2].copy().view("<f2").astype("f")


def decode(data, kind):
    if kind == "F32":
        return data.view("<f4")
    blocks = data.reshape(-1, {"Q8_0": 34, "Q4_0": 18, "Q4_K": 144, "Q6_K": 210}[kind])
    if kind == "Q8_0":
        return half(blocks, 0) * blocks[:, 2:].view(np.int8)
    if kind == "Q4_0":
        return half(blocks, 0) * (fields(blocks[:, 2:], 4, 16) - 8)
    if kind == "Q6_K":
        codes = (fields(blocks[:, :128], 4, 64) | fields(blocks[:, 128:192], 2, 32) << 4) - 32
        return half(blocks, 208) * blocks[:, 192:208].view(np.int8).repeat(16, 1) * codes
    first, second, rest = np.split(blocks[:, 4:16], 3, axis=1)
    scales = np.hstack([first & 63, rest & 15 | first >> 6 << 4]).repeat(32, 1)
    minimums = np.hstack([second & 63, rest >> 4 | second >> 6 << 4]).repeat(32, 1)
    return half(blocks, 0) * scales * fields(blocks[:, 16:], 4, 32) - half(blocks, 2) * minimums


@pytest.mark.parametrize(("mix", "tied"), [("Q4_0", False), ("Q4_K_M", False), ("Q4_K_M", True), ("Q8_0", False)])
def test_mix(bolide, check, tmp_path, mix, tied):
    config = decoder("llama", 4, 2, 128, 512, intermediate_size=768, tie_word_embeddings=tied)
    config |= {"rope_theta": 5e5, "rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64}}
    file, weights = tmp_path / "model.gguf", {}
    for tensor in write_gguf(config, mix, file):
        data = np.fromfile(file, np.uint8, tensor.size, offset=tensor.offset)
        values = decode(data, tensor.type).astype("f").reshape(tensor.shape)
        if ".attn_q." in tensor.name or ".attn_k." in tensor.name:
            values = values.reshape(-1, 64, 2, 512).swapaxes(1, 2).reshape(tensor.shape)
        weights[".".join(NAMES.get(word, word) for word in tensor.name.split("."))] = values
    del weights["rope_freqs.weight"]
    save_file(weights, tmp_path / "model.safetensors", metadata={"format": "pt"})
    write_config(tmp_path, config)
    check(tmp_path, bolide.run(file, random_requests(VOCABULARY, [150, 5])), "bfloat16")
