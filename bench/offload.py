"""Measures how much sooner a prefix gives its first token from the host cache than when it is computed.

    python bench/offload.py BOLIDE CONFIG_FOLDER [--tokens N] [ENGINE_FLAG...]

The KV cache holds little more than one prompt, so each of three evicts the one before it. All three are then sent
again, and once more the last, which is still on the device. Times are over HTTP, on random weights.
"""

import argparse
import json
import random
import statistics
import time
import urllib.request
from typing import Any

from serving import serving

PROMPTS = 3


def first_token(url: str, prompt: list[int]) -> dict[str, Any]:
    body = json.dumps({"model": "model", "prompt": prompt, "max_tokens": 1, "temperature": 0, "logprobs": 1}).encode()
    request = urllib.request.Request(url + "/v1/completions", body, {"Content-Type": "application/json"})
    start = time.perf_counter()
    with urllib.request.urlopen(request, timeout=600) as response:
        reply = json.load(response)
    return {
        "ms": round(1e3 * (time.perf_counter() - start), 1),
        "cached_tokens": reply["usage"]["prompt_tokens_details"]["cached_tokens"],
        "logprob": reply["choices"][0]["logprobs"]["token_logprobs"][0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bolide")
    parser.add_argument("config")
    parser.add_argument("--tokens", type=int, default=32768, help="in each prompt")
    parser.add_argument("--host-cache", default="20GB")
    arguments, flags = parser.parse_known_args()
    generator = random.Random(0)
    prompts = [generator.choices(range(256), k=arguments.tokens) for _ in range(PROMPTS)]
    command = [arguments.bolide, "serve", arguments.config, "--random-weights", "--host-cache", arguments.host_cache]
    with serving([*command, "--kv-cache-tokens", str(arguments.tokens * 5 // 4), *flags], [0]) as (url, _, _):
        computed = [first_token(url, prompt) for prompt in prompts]
        restored = [first_token(url, prompt) for prompt in prompts]
        resident = first_token(url, prompts[-1])
    gains = [cold["ms"] / warm["ms"] for cold, warm in zip(computed, restored, strict=True)]
    runs = {"computed": computed, "restored": restored, "on_device": resident}
    print(json.dumps({"median_gain": round(statistics.median(gains), 1), "least_gain": round(min(gains), 1), **runs}))
    if resident["logprob"] != restored[-1]["logprob"]:
        raise SystemExit("a prefix gave different results from the host and from the device")


if __name__ == "__main__":
    main()
