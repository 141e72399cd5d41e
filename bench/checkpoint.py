"""Writes a full-size checkpoint of random weights, for timing start-up. Llama, Mistral, Qwen2 and Qwen3 have its names.

python bench/checkpoint.py Llama-3.1-8B/config.json awq /tmp/llama-awq

Every layer has the same values, in a shard of its own.
"""

import argparse
import json
from pathlib import Path

import torch
from configs import Settings, write_config
from safetensors.torch import save_file

Tensors = dict[str, torch.Tensor]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DEVIATION = 0.02
INPUT_SCALE = 0.125
GROUP = 128
WRITTEN = ["bf16", "fp8", "fp8-static", "fp8-block", "w8a8", "w4a16", "gptq", "gptq-act-order", "awq"]


def normal(deviation: float, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device=DEVICE).normal_(0, deviation)


def nibbles(*shape: int) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device=DEVICE)


def centred_nibbles(*shape: int) -> torch.Tensor:
    """With 8 in place of 0, so that the weights' mean is zero. Any other mean makes float16 overflow."""
    words = nibbles(*shape)
    return words | (~(words | words >> 1 | words >> 2 | words >> 3) & 0x11111111) << 3


def scales(code_deviation: float, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE).uniform_(0.8, 1.2) * (DEVIATION / code_deviation)


def projection(scheme: str, rows: int, columns: int) -> Tensors:
    groups = -(-columns // GROUP)
    if scheme == "bf16":
        return {"weight": normal(DEVIATION, rows, columns)}
    if scheme.startswith("fp8"):
        codes = normal(100, rows, columns).clamp(-448, 448).to(torch.float8_e4m3fn)
        if scheme == "fp8-block":
            return {"weight": codes, "weight_scale_inv": scales(100, -(-rows // GROUP), groups)}
        if scheme == "fp8-static":
            return {"weight": codes, "weight_scale": scales(100, 1), "input_scale": torch.tensor([INPUT_SCALE])}
        return {"weight": codes, "weight_scale": scales(100, rows, 1)}
    if scheme == "w8a8":
        codes = normal(32, rows, columns).round().clamp(-128, 127).to(torch.int8)
        return {"weight": codes, "weight_scale": scales(32, rows, 1)}
    if scheme == "w4a16":
        return {"weight_packed": centred_nibbles(rows, columns // 8), "weight_scale": scales(4.6, rows, groups)}
    by_input = {"scales": scales(4.6, groups, rows, dtype=torch.float16)}
    if scheme == "awq":
        # Zero points of 7 and 8.
        zeros = (nibbles(groups, rows // 8) & 0x01111111) + 0x77777777
        return by_input | {"qweight": nibbles(columns, rows // 8), "qzeros": zeros}
    order = torch.randperm(columns, generator=torch.Generator().manual_seed(0))
    return by_input | {
        "qweight": centred_nibbles(columns // 8, rows),
        "qzeros": torch.full((groups, rows // 8), 0x77777777, dtype=torch.int32),
        "g_idx": (order if scheme == "gptq-act-order" else torch.arange(columns)).int() // GROUP,
    }


def layer(config: Settings, scheme: str) -> Tensors:
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head_size = config.get("head_dim") or width // heads
    query, kv = heads * head_size, config.get("num_key_value_heads", heads) * head_size
    shapes = {
        "self_attn.q_proj": (query, width),
        "self_attn.k_proj": (kv, width),
        "self_attn.v_proj": (kv, width),
        "self_attn.o_proj": (width, query),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    gains = {"input_layernorm": width, "post_attention_layernorm": width}
    if config["model_type"] == "qwen3":
        gains |= {"self_attn.q_norm": head_size, "self_attn.k_norm": head_size}
    tensors = {f"{name}.weight": 1 + normal(DEVIATION, size) for name, size in gains.items()}
    for name, (rows, columns) in shapes.items():
        tensors |= {f"{name}.{part}": tensor for part, tensor in projection(scheme, rows, columns).items()}
        query_key_value_bias = config["model_type"] == "qwen2" and name.endswith(("q_proj", "k_proj", "v_proj"))
        if query_key_value_bias or config.get("mlp_bias" if name.startswith("mlp") else "attention_bias"):
            tensors[f"{name}.bias"] = normal(DEVIATION, rows)
    return {name: tensor.cpu() for name, tensor in tensors.items()}


def write_checkpoint(source: Path, scheme: str, folder: Path) -> None:
    config = write_config(source, scheme, folder)
    shard_of: dict[str, str] = {}

    def save(shard: str, tensors: Tensors) -> None:
        save_file(tensors, folder / f"{shard}.safetensors", {"format": "pt"})
        shard_of.update(dict.fromkeys(tensors, f"{shard}.safetensors"))

    table = normal(DEVIATION, config["vocab_size"], config["hidden_size"]).cpu()
    gain = 1 + normal(DEVIATION, config["hidden_size"]).cpu()
    save("embedding", {"model.embed_tokens.weight": table, "model.norm.weight": gain})
    if not config.get("tie_word_embeddings"):
        save("head", {"lm_head.weight": table})
    tensors = layer(config, scheme)
    for index in range(config["num_hidden_layers"]):
        save(f"layer-{index}", {f"model.layers.{index}.{name}": tensor for name, tensor in tensors.items()})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shard_of}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("scheme", choices=WRITTEN)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_checkpoint(arguments.config, arguments.scheme, arguments.folder)


if __name__ == "__main__":
    main()
