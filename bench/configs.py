"""Writes a model's config.json with a quantization scheme, for `bolide bench --random-weights`.

python bench/configs.py Llama-3.1-8B/config.json gptq /tmp/llama-gptq
"""

import argparse
import json
from pathlib import Path
from typing import Any

Settings = dict[str, Any]


def numbers(kind: str, bits: int, strategy: str, **more: Any) -> Settings:
    return {"type": kind, "num_bits": bits, "strategy": strategy, "symmetric": True, "dynamic": False} | more


def compressed(layout: str, weights: Settings, inputs: Settings | None = None) -> Settings:
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights, "input_activations": inputs}},
        "ignore": ["lm_head"],
    }


def gptq(bits: int, **more: Any) -> Settings:
    return {"quant_method": "gptq", "bits": bits, "group_size": 128, "sym": True, "desc_act": False} | more


SCHEMES: dict[str, Settings | None] = {
    "bf16": None,
    "fp8": compressed("float-quantized", numbers("float", 8, "channel"), numbers("float", 8, "token", dynamic=True)),
    "fp8-static": compressed("float-quantized", numbers("float", 8, "tensor"), numbers("float", 8, "tensor")),
    "fp8-block": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    "w8a8": compressed("int-quantized", numbers("int", 8, "channel"), numbers("int", 8, "token", dynamic=True)),
    "w8a8-static": compressed("int-quantized", numbers("int", 8, "channel"), numbers("int", 8, "tensor")),
    "w8a16": compressed("pack-quantized", numbers("int", 8, "channel")),
    "w4a16": compressed("pack-quantized", numbers("int", 4, "group", group_size=128)),
    "gptq": gptq(4),
    "gptq-act-order": gptq(4, desc_act=True),
    "gptq-int8": gptq(8),
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"},
    "nvfp4": compressed("nvfp4-pack-quantized", numbers("float", 4, "tensor_group", group_size=16)),
    "mxfp4": compressed("mxfp4-pack-quantized", numbers("float", 4, "group", group_size=32)),
}


def write_config(source: Path, scheme: str, folder: Path) -> Settings:
    config: Settings = json.loads(source.read_text(encoding="utf-8-sig"))
    config.pop("quantization_config", None)
    if SCHEMES[scheme]:
        config["quantization_config"] = SCHEMES[scheme]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path)
    parser.add_argument("scheme", choices=SCHEMES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_config(arguments.config, arguments.scheme, arguments.folder)


if __name__ == "__main__":
    main()
