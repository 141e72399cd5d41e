"""Times Bolide's attention beside cuDNN's, on Llama-3.1-8B's heads: 32 of queries and 8 of keys, of 128.

    python bench/attention.py BOLIDE [MIX]... [--no-cudnn] [--deterministic]

A MIX is as for `bolide bench --step`. Bolide runs a model that is little but attention, so that both sides see the same
clocks, and each launch is timed alone. Queries, keys and values are about unit normal. cuDNN's are bfloat16 and not
paged, and it is timed on the mixes that it can run as one call.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

HEADS, KV_HEADS, HEAD_SIZE, LAYERS, WIDTH = 32, 8, 128, 4, 256
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "initializer_range": WIDTH**-0.5,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_SIZE,
    "vocab_size": 256,
    "max_position_embeddings": 131072,
}
MIXES = [
    "prompt=64x128",
    "prompt=8x1024",
    "prompt=1x8192",
    "prompt=1x512,prefix=65536",
    "prompt=1x2048,prefix=100000",
    "decode=64x2047",
    "decode=2000x191",
    "decode=190x5250",
    "decode=190x5250,prompt=1x5000",
    "decode=300x2100,prompt=3x2048",
    "decode=256x255,prefix=4096",
]


def time_bolide(command: list[str], mixes: list[str]) -> list[dict[str, Any]]:
    steps = [word for mix in mixes for word in ("--step", mix)]
    report = json.loads(subprocess.run([*command, *steps], check=True, stdout=subprocess.PIPE).stdout)
    return [next(kernel for kernel in step["kernels"] if kernel["name"] == "attend") for step in report["steps"]]


def time_cudnn(mix: str) -> float | None:
    """Microseconds of one call. Like Bolide's, the calls go round several layers, and 100 rounds warm them up."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    parts = re.fullmatch(r"(prompt|decode)=(\d+)x(\d+)", mix)
    if not parts:
        return None
    is_prompt, count, length = parts[1] == "prompt", int(parts[2]), int(parts[3])
    rows, keys = (length, length) if is_prompt else (1, length + 1)

    def normal(heads: int, tokens: int) -> torch.Tensor:
        return torch.randn(count, heads, tokens, HEAD_SIZE, device="cuda", dtype=torch.bfloat16)

    layers = [(normal(HEADS, rows), normal(KV_HEADS, keys), normal(KV_HEADS, keys)) for _ in range(LAYERS)]

    def attend() -> None:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            for layer in layers:
                torch.nn.functional.scaled_dot_product_attention(*layer, is_causal=is_prompt, enable_gqa=True)

    attend()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        attend()
    for _ in range(100):
        graph.replay()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(10)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(1e3 * float(marks[i].elapsed_time(marks[i + 1])) / LAYERS for i in range(len(marks) - 1))


def describe(kernel: dict[str, Any], microseconds: float) -> str:
    speed = kernel["microseconds_each"] / microseconds
    return f"{microseconds:8.1f} {kernel['tflop_per_second'] * speed:7.0f} {kernel['gb_per_second'] * speed:5.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bolide")
    parser.add_argument("mixes", nargs="*", default=MIXES)
    parser.add_argument("--no-cudnn", action="store_true")
    parser.add_argument("--deterministic", action="store_true")
    arguments = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        command = [arguments.bolide, "bench", folder, "--random-weights", "--json", "--kv-cache-tokens", "1500000"]
        command += ["--device", "cuda"] + ["--deterministic"] * arguments.deterministic
        floats, codes = (time_bolide([*command, "--kv-cache-dtype", kind], arguments.mixes) for kind in ("auto", "fp8"))

    print(f"{'':32}" + "".join(f" | {name:>22}" for name in ("BF16 cache", "FP8 cache", "cuDNN")))
    print(f"{'':32}" + f" | {'us':>8} TFLOP/s  GB/s" * 3)
    for mix, *kernels in zip(arguments.mixes, floats, codes, strict=True):
        columns = [describe(kernel, kernel["microseconds_each"]) for kernel in kernels]
        if peer := not arguments.no_cudnn and time_cudnn(mix):
            columns.append(describe(kernels[0], peer))
        print(" | ".join([f"{mix:32}", *columns]), flush=True)


if __name__ == "__main__":
    main()
