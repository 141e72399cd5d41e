"""What the benchmarks of a server share."""

import itertools
import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers


@contextmanager
def serving(command: list[str], first_prompt: str | list[int]) -> Iterator[tuple[str, float, int]]:
    """Gives the server's URL, the seconds from its start to a first token, and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    body = json.dumps({"model": "model", "prompt": first_prompt, "max_tokens": 1}).encode()
    request = urllib.request.Request(url + "/v1/completions", body, {"Content-Type": "application/json"})
    start = time.perf_counter()
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                try:
                    urllib.request.urlopen(request, timeout=60).read()
                    break
                except urllib.error.HTTPError:
                    raise
                except OSError:
                    if server.poll() is not None or time.perf_counter() > start + 60:
                        raise
                    time.sleep(0.005)
            yield url, time.perf_counter() - start, server.pid
        finally:
            server.terminate()


def write_tokenizer(folder: Path, size: int) -> None:
    """A byte-level BPE of the model's size, so that start-up and streaming include the text's cost."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pairs = list(itertools.product(letters, letters))
    triples = ((first + second, third) for third in letters for first, second in pairs)
    merges = list(itertools.islice(itertools.chain(pairs, triples), size - len(letters)))
    vocabulary = {token: index for index, token in enumerate(letters + [left + right for left, right in merges])}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def bench(bolide: str, *arguments: str) -> Any:
    return json.loads(
        subprocess.run([bolide, "bench", *arguments, "--json"], stdout=subprocess.PIPE, check=True).stdout
    )


def megabytes(pid: int, field: str) -> int:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return round(int(line.split()[1]) * 1024 / 1e6)
