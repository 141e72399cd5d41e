"""Measures the size, speed and quality of a model in each format, and prints a Markdown table.

    python bench/quantization.py MODEL TEXT CALIBRATION_TEXT WORK_FOLDER [GGUF...] [--update FILE [--speed-only]]

Quantized copies of the model are made in WORK_FOLDER, unless they are there already.
"""

import argparse
import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HEADER = [
    "| Format | Weights, MB | Decode, tokens/s | Prompt, tokens/s | Perplexity | KL, nats | Top-1 agreement |",
    "|---|--:|--:|--:|--:|--:|--:|",
]
PROMPT_TOKENS = 512


@dataclass
class Variant:
    name: str
    arguments: list[str]  # The model and its engine flags.


def bolide(options: argparse.Namespace, *arguments: str) -> str:
    command = [options.bolide, *arguments, "--device", options.device]
    command += ["--threads", options.threads] if options.threads else []
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def report(options: argparse.Namespace, *arguments: str) -> Any:
    return json.loads(bolide(options, *arguments, "--json"))


def variants(options: argparse.Namespace) -> list[Variant]:
    def on_load(name: str, flag: str, value: str) -> Variant:
        return Variant(f"{name}: `{flag} {value}`", [options.model, flag, value])

    def written(name: str, method: str, calibrated: bool) -> Variant:
        folder = options.work / (method + "-calibrated" * calibrated)
        if not folder.exists():
            calibration = ["--calibration", options.calibration] if calibrated else []
            bolide(options, "quantize", options.model, "--format", method, "--output", str(folder), *calibration)
        return Variant(f"{name}: `--format {method}`", [str(folder)])

    return [
        Variant("As stored", [options.model]),
        written("FP8, per-token inputs", "fp8", calibrated=False),
        written("FP8, static inputs", "fp8", calibrated=True),
        written("SmoothQuant W8A8", "smoothquant", calibrated=True),
        on_load("INT8 weights", "--quantize", "int8"),
        on_load("INT4 rounding", "--quantize", "int4"),
        written("INT4 rounding", "int4", calibrated=False),
        written("AWQ", "awq", calibrated=True),
        on_load("FP8 cache", "--kv-cache-dtype", "fp8"),
        on_load("INT8 cache", "--kv-cache-dtype", "int8"),
        *(Variant(f"GGUF {file.stem.split('-')[-1]}", [str(file)]) for file in options.gguf),
    ]


def size_and_speed(options: argparse.Namespace, variant: Variant) -> list[str]:
    size = report(options, "inspect", *variant.arguments)["plan"]["weight_bytes"]
    steps = ["--step", f"decode=1x{PROMPT_TOKENS}", "--step", f"prompt=1x{PROMPT_TOKENS}"]
    timed = report(options, "bench", *variant.arguments, *steps)["steps"]
    return [f"{size / 1e6:.0f}", *(f"{step['tokens_per_second']:,.0f}" for step in timed)]


def quality(options: argparse.Namespace, variant: Variant) -> list[str]:
    model, *flags = variant.arguments
    flags += ["--against", options.model, "--max-windows", options.max_windows]
    found = report(options, "perplexity", model, options.text, *flags)
    against = found["against"]
    return [f"{found['perplexity']:.2f}", f"{against['kl_divergence']:.4f}", f"{against['top1_agreement']:.1%}"]


def table_in(file: Path) -> str:
    found = re.search(re.escape(HEADER[0]) + r"(\n\|.*)+", file.read_text())
    if not found:
        raise SystemExit(f"{file} has no table that begins with {HEADER[0]}")
    return found[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text", help="the text that is scored")
    parser.add_argument("calibration", help="another text")
    parser.add_argument("work", type=Path)
    parser.add_argument("gguf", type=Path, nargs="*", help="files of the same model, named NAME-TYPE.gguf")
    parser.add_argument("--bolide", default="build/release/bin/bolide")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads")
    parser.add_argument("--max-windows", default="32", help="of 512 tokens")
    parser.add_argument("--update", type=Path, help="replace the table in this Markdown file")
    parser.add_argument("--speed-only", action="store_true", help="keep that table's last three columns")
    options = parser.parse_args()
    if options.speed_only and not options.update:
        parser.error("--speed-only needs --update")

    old_rows = table_in(options.update).splitlines() if options.update else []
    kept = {cells[0]: cells[-3:] for cells in (row.strip("| ").split(" | ") for row in old_rows)}
    chosen = variants(options)
    if options.speed_only and (missing := [variant.name for variant in chosen if variant.name not in kept]):
        parser.error(f"{options.update} has no row for {missing[0]}")

    rows = list(HEADER)
    print("\n".join(rows), flush=True)
    for variant in chosen:
        cells = [variant.name, *size_and_speed(options, variant)]
        cells += kept[variant.name] if options.speed_only else quality(options, variant)
        rows.append(f"| {' | '.join(cells)} |")
        print(rows[-1], flush=True)
    if options.update:
        options.update.write_text(options.update.read_text().replace(table_in(options.update), "\n".join(rows)))


if __name__ == "__main__":
    main()
