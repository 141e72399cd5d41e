"""Writes a full-size GGUF file of random blocks from a Llama config.json, for timing.

    python bench/gguf_checkpoint.py Llama-3.1-8B/config.json Q4_K_M llama-8b.gguf

Each tensor has the type that llama-quantize gives it without an importance matrix. Only numpy is needed.
"""

import argparse
import itertools
import json
import math
import string
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 32
FILE_TYPES = {"Q4_0": 2, "Q8_0": 7, "Q4_K_M": 15}
# A prime, so that rows do not repeat when the pool does.
POOL_BLOCKS = 131071


@dataclass(frozen=True)
class BlockType:
    number: int
    columns: int
    size: int
    # Where the float16 scale lies, and the deviation of the values when it is 1.
    scale_at: int = 0
    spread: float = 1
    # Where there are minimums: the ratio of their scale to the other that centres the values.
    minimum: float = 0


TYPES = {
    "F32": BlockType(0, 1, 4),
    "Q4_0": BlockType(2, 32, 18, spread=4.6),
    "Q5_0": BlockType(6, 32, 22, spread=9.2),
    "Q5_1": BlockType(7, 32, 24, spread=9.2, minimum=-15.5),
    "Q8_0": BlockType(8, 32, 34, spread=74),
    "Q4_K": BlockType(12, 256, 144, spread=260, minimum=7.5),
    "Q5_K": BlockType(13, 256, 176, spread=530, minimum=15.5),
    "Q6_K": BlockType(14, 256, 210, scale_at=208, spread=1370),
}
# For rows that are not whole blocks of 256.
FALLBACKS = {"Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"}


@dataclass
class Tensor:
    name: str
    shape: tuple[int, ...]
    type: str
    offset: int = 0  # From the start of the file, once it is written.

    @property
    def size(self) -> int:
        return math.prod(self.shape) // TYPES[self.type].columns * TYPES[self.type].size


def head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def kv_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def rope_parameters(config: dict[str, Any]) -> dict[str, Any]:
    theta = {"rope_theta": config.get("rope_theta", 10000)}
    return theta | (config.get("rope_scaling") or config.get("rope_parameters") or {})


def llama3_divisors(config: dict[str, Any]) -> NDArray[np.float32]:
    rope, size = rope_parameters(config), head_size(config)
    turns = rope["original_max_position_embeddings"] / math.tau / rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def plan(config: dict[str, Any], mix: str) -> list[Tensor]:
    width, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    queries, keys = config["num_attention_heads"] * head_size(config), kv_heads(config) * head_size(config)
    base, head = mix.removesuffix("_M"), "Q8_0" if mix == "Q8_0" else "Q6_K"

    def matrix(name: str, rows: int, columns: int, kind: str = base) -> Tensor:
        return Tensor(f"{name}.weight", (rows, columns), FALLBACKS[kind] if columns % TYPES[kind].columns else kind)

    tied = config.get("tie_word_embeddings", False)
    tensors = [
        matrix("token_embd", config["vocab_size"], width, head if tied else base),
        Tensor("output_norm.weight", (width,), "F32"),
    ]
    if not tied:
        tensors.append(matrix("output", config["vocab_size"], width, head))
    if rope_parameters(config).get("rope_type") == "llama3":
        tensors.append(Tensor("rope_freqs.weight", (head_size(config) // 2,), "F32"))
    for i in range(layers):
        sensitive = i < layers // 8 or i >= 7 * layers // 8 or (i - layers // 8) % 3 == 2
        down = "Q6_K" if mix == "Q4_K_M" and sensitive else base
        is_70b = layers == 80 and keys != queries
        tensors += [
            Tensor(f"blk.{i}.attn_norm.weight", (width,), "F32"),
            matrix(f"blk.{i}.attn_q", queries, width),
            matrix(f"blk.{i}.attn_k", keys, width),
            matrix(f"blk.{i}.attn_v", keys, width, "Q5_K" if is_70b and down == "Q4_K" else down),
            matrix(f"blk.{i}.attn_output", width, queries),
            Tensor(f"blk.{i}.ffn_norm.weight", (width,), "F32"),
            matrix(f"blk.{i}.ffn_gate", inner, width),
            matrix(f"blk.{i}.ffn_up", inner, width),
            matrix(f"blk.{i}.ffn_down", width, inner, down),
        ]
    return tensors


def vocabulary(size: int) -> dict[str, Any]:
    """Bytes, then ever longer strings of letters, then BOS and EOS."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    symbols = [chr(code) for code in [*printable, *range(256, 512 - len(printable))]]
    letters = string.ascii_lowercase
    words = (itertools.product("Ġ" + letters, *[letters] * length) for length in itertools.count(1))
    joined = ["".join(word) for word in itertools.islice(itertools.chain.from_iterable(words), size - 258)]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "llama-bpe",
        "tokenizer.ggml.tokens": [*symbols, *joined, "<|begin_of_text|>", "<|eot_id|>"],
        "tokenizer.ggml.token_type": [1] * (size - 2) + [3, 3],
        "tokenizer.ggml.merges": [f"{word[:-1]} {word[-1]}" for word in joined],
        "tokenizer.ggml.bos_token_id": size - 2,
        "tokenizer.ggml.eos_token_id": size - 1,
    }


def metadata(config: dict[str, Any], mix: str) -> dict[str, Any]:
    rope = rope_parameters(config)
    if rope.get("rope_type", rope.get("type", "default")) not in ("default", "llama3"):
        raise ValueError(f"only plain and Llama 3 RoPE can be written, found {rope}")
    return {
        "general.architecture": "llama",
        "general.file_type": FILE_TYPES[mix],
        "general.quantization_version": 2,
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": kv_heads(config),
        "llama.attention.key_length": head_size(config),
        "llama.attention.value_length": head_size(config),
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(rope["rope_theta"]),
    } | vocabulary(config["vocab_size"])


def encode_string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def encode_value(value: Any) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + encode_string(value)
    if not isinstance(value, list):
        return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)
    if isinstance(value[0], str):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(encode_string, value))
    return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)


@cache
def block_pool(kind: str, columns: int) -> NDArray[np.uint8]:
    """Any bits are valid codes. The scales make a product as large as its input."""
    block, generator = TYPES[kind], np.random.default_rng([TYPES[kind].number, columns])
    pool = generator.integers(256, size=(POOL_BLOCKS, block.size), dtype=np.uint8)
    scales = generator.uniform(0.7, 1.3, (POOL_BLOCKS, 1)) / block.spread / math.sqrt(columns)
    signs = 1 if block.minimum else generator.choice([-1, 1], scales.shape)
    halves = (signs * scales * ([1, block.minimum] if block.minimum else [1])).astype("<f2").view(np.uint8)
    pool[:, block.scale_at : block.scale_at + halves.shape[1]] = halves
    return pool


def contents(tensor: Tensor, config: dict[str, Any], generator: np.random.Generator) -> Iterator[NDArray[Any]]:
    if tensor.name == "rope_freqs.weight":
        yield llama3_divisors(config)
    elif tensor.type == "F32":
        yield generator.normal(1, 0.1, tensor.shape).astype("<f4")
    else:
        pool, left = block_pool(tensor.type, tensor.shape[1]), tensor.size // TYPES[tensor.type].size
        start = int(generator.integers(POOL_BLOCKS))
        while left:
            piece = pool[start : start + left]
            yield piece
            start, left = 0, left - len(piece)


def write(config: dict[str, Any], mix: str, path: Path) -> list[Tensor]:
    tensors, entries = plan(config, mix), metadata(config, mix)
    header = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(entries))]
    header += [encode_string(key) + encode_value(value) for key, value in entries.items()]
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        place = struct.pack(f"<I{rank}QIQ", rank, *reversed(tensor.shape), TYPES[tensor.type].number, offset)
        header.append(encode_string(tensor.name) + place)
        offset += tensor.size + -tensor.size % ALIGNMENT
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        file.writelines(header)
        for tensor in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            tensor.offset = file.tell()
            file.writelines(piece.data for piece in contents(tensor, config, generator))
        file.write(bytes(-file.tell() % ALIGNMENT))
    return tensors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path, help="a config.json, or the folder that holds it")
    parser.add_argument("mix", choices=FILE_TYPES)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    config = options.config / "config.json" if options.config.is_dir() else options.config
    write(json.loads(config.read_bytes()), options.mix, options.output)
    print(f"{options.output}: {options.output.stat().st_size / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
