"""Measures the GPU figures of docs/performance.md, on full-size checkpoints of random weights.

    python bench/gpu.py BOLIDE CONFIG_FOLDER SCRATCH FORMAT... [--step MIX]...

A FORMAT is a scheme of checkpoint.py, optionally with `:float16`, or a mix of gguf_checkpoint.py. Each checkpoint is
written to SCRATCH, timed from the page cache and deleted. One line of JSON is printed for each.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from checkpoint import write_checkpoint
from gguf_checkpoint import FILE_TYPES
from serving import bench, megabytes, serving, write_tokenizer

STARTS = 3
STEPS = ["decode=1x256", "decode=8x256", "prompt=8x1024"]


def write_model(source: Path, name: str, folder: Path) -> Path:
    folder.mkdir(parents=True)
    if name in FILE_TYPES:
        script = Path(__file__).with_name("gguf_checkpoint.py")
        subprocess.run([sys.executable, script, source, name, folder / "model.gguf"], check=True, stdout=sys.stderr)
        return folder / "model.gguf"
    write_checkpoint(source, name.partition(":")[0], folder)
    write_tokenizer(folder, json.loads(source.read_text())["vocab_size"])
    return folder


def measure(arguments: argparse.Namespace, name: str, model: Path) -> dict[str, Any]:
    flags = [str(model), *arguments.flag, *(["--dtype", name.partition(":")[2]] if ":" in name else [])]
    result: dict[str, Any] = {"format": name}
    starts = []
    for attempt in range(STARTS):
        with serving([arguments.bolide, "serve", *flags], "Why is the sky blue?") as (url, seconds, pid):
            starts.append(seconds)
            if attempt < STARTS - 1:
                continue
            client = [arguments.bolide, "model", "--url", url]
            result["one_stream"] = bench(*client, "--output-len", "256", "--requests", "3", "--concurrency", "1")
            result["peak_megabytes"] = megabytes(pid, "VmHWM")
            result["idle_megabytes"] = megabytes(pid, "VmRSS")
    result["first_token_seconds"] = round(statistics.median(starts), 3)
    result["steps"] = bench(arguments.bolide, *flags, *(f"--step={step}" for step in STEPS + arguments.step))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bolide")
    parser.add_argument("config", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("formats", nargs="+")
    parser.add_argument("--step", action="append", default=[], help="also time this step")
    parser.add_argument("--flag", action="append", default=[], help="for the engine, as in --flag=--no-pack-weights")
    arguments = parser.parse_args()
    for name in arguments.formats:
        folder = arguments.scratch / name
        model = write_model(arguments.config / "config.json", name, folder)
        try:
            print(json.dumps(measure(arguments, name, model)), flush=True)
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
