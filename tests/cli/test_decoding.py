"""Greedy text under each penalty and ban against transformers, on GPT-2, and the watermark from end to end."""

import json
import os
import shutil

import pytest

DEVICE = os.environ.get("BOLIDE_TEST_DEVICE", "cpu")
PROMPT = "The capital of France is"
ENDING = "Thanks for reading, and see you all next week!\n\n-The Team"
LENGTH = 24


@pytest.fixture(scope="module")
def theirs(gpt2):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(gpt2), AutoTokenizer.from_pretrained(gpt2)
    known = {}

    def generate(prompt, **settings):
        key = repr((prompt, settings))
        if key not in known:
            inputs = tokenizer(prompt, return_tensors="pt")
            tokens = model.generate(**inputs, max_new_tokens=LENGTH, pad_token_id=0, **settings)[0]
            known[key] = tokenizer.decode(tokens[inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return known[key]

    return generate


def ours(bolide, model, prompt, *flags, length=LENGTH):
    common = ["--prompt", prompt, "--max-tokens", length, "--device", DEVICE, "--dtype", "float32"]
    return bolide("generate", model, *common, *flags).stdout


def as_printed(text):
    return text if text.endswith("\n") else text + "\n"


def openai_penalties(presence, frequency, prompt_length):
    """transformers has neither, so this is the formula of OpenAI's documentation as one of its logits processors."""

    def process(ids, scores):
        counts = ids[0, prompt_length:].bincount(minlength=scores.shape[1])
        return scores - counts * frequency - (counts > 0) * presence

    return [process]


# 262 is " the", 3139 " capital", 286 " of", 4141 " French", and 24111 "French".
@pytest.mark.parametrize(
    ("prompt", "flags", "settings"),
    [
        (PROMPT, ["--repetition-penalty", 1.1], {"repetition_penalty": 1.1}),
        (PROMPT, ["--repetition-penalty", 0.97], {"repetition_penalty": 0.97}),
        (PROMPT, ["--no-repeat-ngram-size", 1], {"no_repeat_ngram_size": 1}),
        (PROMPT, ["--no-repeat-ngram-size", 3], {"no_repeat_ngram_size": 3}),
        (PROMPT, ["--ban-tokens", "3139,286,262"], {"bad_words_ids": [[3139, 286, 262]]}),
        (PROMPT, ["--ban", "French"], {"bad_words_ids": [[4141], [24111]]}),
        (PROMPT, ["--logit-bias", "262=-3", "--logit-bias", "286=2"], {"sequence_bias": [[[262], -3.0], [[286], 2.0]]}),
        (PROMPT, ["--presence-penalty", 2], {"logits_processor": openai_penalties(2, 0, 5)}),
        (PROMPT, ["--frequency-penalty", 1.5], {"logits_processor": openai_penalties(0, 1.5, 5)}),
        (ENDING, ["--min-tokens", 10], {"min_new_tokens": 10}),
        (
            PROMPT,
            ["--repetition-penalty", 1.02, "--no-repeat-ngram-size", 2, "--logit-bias", "286=4", "--ban-tokens", 4141],
            {
                "repetition_penalty": 1.02,
                "no_repeat_ngram_size": 2,
                "sequence_bias": [[[286], 4.0]],
                "bad_words_ids": [[4141]],
            },
        ),
    ],
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, list) else "",
)
def test_greedy_text_equals_transformers(bolide, gpt2, theirs, prompt, flags, settings):
    expected = theirs(prompt, **settings)
    assert expected != theirs(prompt)
    assert ours(bolide, gpt2, prompt, *flags) == as_printed(expected)


def test_the_generation_config_gives_the_defaults(bolide, gpt2, theirs, tmp_path):
    settings = {"repetition_penalty": 1.05, "no_repeat_ngram_size": 2, "begin_suppress_tokens": [262, 783]}
    settings |= {"suppress_tokens": [11], "bad_words_ids": [[286, 262]]}
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        shutil.copyfile(gpt2 / name, tmp_path / name)
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    assert ours(bolide, tmp_path, PROMPT) == as_printed(theirs(PROMPT, **settings))


def test_stop_tokens_and_malformed_flags(bolide, gpt2):
    assert ours(bolide, gpt2, PROMPT, "--stop-tokens", "262,4141") == " the capital of\n"
    for flag, value in [("--stop-tokens", "1,"), ("--ban-tokens", "a"), ("--logit-bias", "7"), ("--top-p-floor", 0.5)]:
        assert flag in bolide.error("generate", gpt2, "--prompt", "a", flag, value, status=2)


def test_a_watermark_is_found_in_the_text_with_its_key(bolide, gpt2):
    def is_marked(text, *flags):
        return json.loads(bolide("detect", gpt2, "--json", *flags, stdin=text.encode()).stdout)["watermarked"]

    marked = ours(bolide, gpt2, PROMPT, "--seed", 1, "--min-tokens", 80, "--watermark-key", 7, length=80)
    assert is_marked(marked, "--watermark-key", 7)
    assert not is_marked(marked)
    assert not is_marked("")
