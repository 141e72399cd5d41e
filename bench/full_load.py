"""Measures output tokens/s at full load, over HTTP, on random weights of a model's shape.

    python bench/full_load.py BOLIDE CONFIG_FOLDER SCHEME 6000x128/128 1000x1000/1000 --flag=--kv-cache-dtype=fp8

A load is REQUESTSxIN/OUT, all queued at once with random token ids. SCHEME is one of configs.py. One line of JSON is
printed for each load.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from configs import SCHEMES, write_config
from serving import bench, megabytes, serving, write_tokenizer


def options_for(load: str) -> list[str]:
    sizes = re.fullmatch(r"(\d+)x(\d+)/(\d+)", load)
    if not sizes:
        raise argparse.ArgumentTypeError(f"expected REQUESTSxIN/OUT, found {load}")
    return [f"--requests={sizes[1]}", f"--input-len={sizes[2]}", f"--output-len={sizes[3]}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bolide")
    parser.add_argument("config", type=Path)
    parser.add_argument("scheme", choices=SCHEMES)
    parser.add_argument("loads", nargs="+", type=options_for)
    parser.add_argument("--flag", action="append", default=[], help="for the engine")
    parser.add_argument("--in-process", action="store_true", help="use the C++ API instead of a server")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(arguments.config / "config.json", arguments.scheme, Path(folder))
        write_tokenizer(Path(folder), config["vocab_size"])
        engine = [folder, "--random-weights", *arguments.flag]
        if arguments.in_process:
            for load in arguments.loads:
                print(json.dumps(bench(arguments.bolide, *engine, *load)), flush=True)
            return
        with serving([arguments.bolide, "serve", *engine], "Why is the sky blue?") as (url, _, pid):
            for load in arguments.loads:
                result = bench(arguments.bolide, "model", "--url", url, *load)
                print(json.dumps(result | {"server_peak_megabytes": megabytes(pid, "VmHWM")}), flush=True)


if __name__ == "__main__":
    main()
