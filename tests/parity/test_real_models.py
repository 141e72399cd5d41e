"""Logits of trained models, whose activations have outliers that random ones lack."""

import os

import pytest
from parity.harness import Request
from tokenizers import Tokenizer

TEXTS = [
    "Sunlight holds every colour, but the molecules of the air scatter short waves far more than long ones. Blue light "
    "therefore reaches the eye from all over the sky, while at dusk, when the path through the air is long, mostly red "
    "is left. In 1871, Lord Rayleigh showed that the effect grows with the",
    "def fibonacci(n):\n    if n < 2:\n        return",
]


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="HF_HUB_OFFLINE is set")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_model(bolide, check, hub_model, name, dtype):
    folder = hub_model(name)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    requests = [Request(tokenizer.encode(text).ids) for text in TEXTS]
    check(folder, bolide.run(folder, requests, dtype=dtype, max_step_tokens=48), dtype)
