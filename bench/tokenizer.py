"""Compares Bolide's tokenizer with `tokenizers` on one thread, by processor time.

    python bench/tokenizer.py TEXT_FILE TOKENIZER_FOLDER...

Each round loads both tokenizers anew and reads the text once, so that neither gains from having seen it before.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tokenizers import Tokenizer

Result = TypeVar("Result")


@dataclass
class Round:
    ids: list[list[int]]
    load_seconds: float
    encode_seconds: float
    decode_seconds: float


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def run_reference(folder: Path, texts: list[str]) -> Round:
    tokenizer, load_seconds = timed(lambda: Tokenizer.from_file(str(folder / "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # This is its quickest call: it leaves out offsets.
    encodings, encode_seconds = timed(lambda: tokenizer.encode_batch_fast(texts))
    ids = [encoding.ids for encoding in encodings]
    return Round(ids, load_seconds, encode_seconds, timed(lambda: tokenizer.decode_batch(ids))[1])


def run_bolide(tool: Path, folder: Path, texts: list[str], ids: list[list[int]]) -> Round:
    requests = "\n".join(map(json.dumps, [{"load": str(folder)}, {"encode": texts}, {"decode": ids}]))
    output = subprocess.run([tool], input=requests.encode(), stdout=subprocess.PIPE, check=True).stdout
    load, encode, decode = map(json.loads, output.splitlines())
    if encode["ids"] != ids:
        raise SystemExit(f"{folder}: the ids differ")
    return Round(ids, load["seconds"], encode["seconds"], decode["seconds"])


def describe(rounds: list[Round], size: int) -> str:
    load = statistics.median(each.load_seconds for each in rounds)
    encode = statistics.median(each.encode_seconds for each in rounds)
    decode = statistics.median(each.decode_seconds for each in rounds)
    tokens = sum(map(len, rounds[0].ids))
    rates = f"encode {size / encode / 1e6:5.1f} MB/s   decode {tokens / decode / 1e6:5.1f} M tokens/s"
    return f"load {load * 1e3:5.0f} ms   {rates}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tool", type=Path, default=Path("build/release/bin/tokenize_tool"))
    parser.add_argument("--prompt-length", type=int, default=4000, help="characters in each call")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    text = arguments.text.read_text(encoding="utf-8")
    texts = [text[start : start + arguments.prompt_length] for start in range(0, len(text), arguments.prompt_length)]
    for folder in arguments.folders:
        theirs, ours = [], []
        for _ in range(arguments.rounds):
            theirs.append(run_reference(folder, texts))
            ours.append(run_bolide(arguments.tool, folder, texts, theirs[-1].ids))
        print(folder)
        print("  bolide      ", describe(ours, len(text.encode())))
        print("  tokenizers  ", describe(theirs, len(text.encode())))


if __name__ == "__main__":
    main()
