"""Measures perplexity and the KV cache's use along a text that is many windows long, with and without sinks.

python bench/rolling.py BOLIDE MODEL TEXT_FILE [--window 512] [--windows 12]
"""

import argparse
import json
import math
import statistics
import urllib.request
from pathlib import Path
from typing import Any

from serving import megabytes, serving


def post(url: str, **body: Any) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=3600) as response:
        return json.load(response)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bolide")
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--window", type=int, default=512)
    parser.add_argument("--windows", type=int, default=12)
    arguments = parser.parse_args()
    window, length = arguments.window, arguments.window * arguments.windows
    text = arguments.text.read_text(encoding="utf-8-sig")[: 8 * length]
    # A cache that holds little more than one window proves that no more is used.
    command = [arguments.bolide, "serve", arguments.model, "--kv-cache-tokens", str(window + 192)]
    with serving(command, "Hello") as (url, _, pid):
        tokens = post(url + "/tokenize", prompt=text)["tokens"][:length]
        for sinks in (4, 0):
            controls = {"rolling_window": window, "attention_sinks": sinks, "echo": True, "logprobs": 0}
            reply = post(url + "/v1/completions", model="model", prompt=tokens, max_tokens=0, **controls)
            scores = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
            means = [statistics.mean(scores[first : first + window]) for first in range(0, len(scores), window)]
            perplexities = [round(math.exp(-mean), 1) for mean in means]
            print(json.dumps({"sinks": sinks, "perplexity": perplexities, "megabytes": megabytes(pid, "VmRSS")}))


if __name__ == "__main__":
    main()
