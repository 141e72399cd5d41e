"""Beams and their scores against transformers', on GPT-2, and the flags for several answers."""

import os

import pytest
from server.harness import Server

DEVICE = ("--device", os.environ.get("BOLIDE_TEST_DEVICE", "cpu"), "--dtype", "float32")
PROMPT = "The capital of France is"
# Its beams end at different lengths.
ENDING = "Thanks for reading, and see you all next week!\n\n-The Team"
LENGTH = 12


@pytest.fixture(scope="module")
def theirs(gpt2):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(gpt2), AutoTokenizer.from_pretrained(gpt2)

    def search(prompt, **settings):
        inputs = tokenizer(prompt, return_tensors="pt")
        common = {"max_new_tokens": LENGTH, "pad_token_id": tokenizer.eos_token_id, "tokenizer": tokenizer}
        found = model.generate(**inputs, return_dict_in_generate=True, output_scores=True, **common, **settings)
        texts = tokenizer.batch_decode(found.sequences[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        return texts, found.sequences_scores.tolist()

    return search


@pytest.fixture(scope="module")
def server(binaries, gpt2):
    with Server(binaries / "bolide", gpt2, *DEVICE) as running:
        yield running


@pytest.mark.parametrize(
    ("prompt", "settings"),
    [
        (PROMPT, {"num_beams": 2}),
        (PROMPT, {"num_beams": 4, "repetition_penalty": 1.3, "no_repeat_ngram_size": 2}),
        (PROMPT, {"num_beams": 3, "stop_strings": ["."], "length_penalty": 0.5}),
        (ENDING, {"num_beams": 4, "early_stopping": True}),
        (ENDING, {"num_beams": 4, "early_stopping": False}),
        (ENDING, {"num_beams": 3, "length_penalty": 0.0}),
        (ENDING, {"num_beams": 2, "length_penalty": 2.0}),
        (ENDING, {"num_beams": 2, "length_penalty": 2.0, "early_stopping": "never"}),
        (ENDING, {"num_beams": 8, "length_penalty": -1.0, "min_new_tokens": 3}),
        (ENDING, {"num_beams": 20, "repetition_penalty": 1.2}),
    ],
)
def test_beams_and_scores_equal_transformers(theirs, server, prompt, settings):
    settings = settings | {"num_return_sequences": settings["num_beams"]}
    texts, scores = theirs(prompt, **settings)
    names = {"stop_strings": "stop", "min_new_tokens": "min_tokens"}
    request = {"prompt": prompt, "max_tokens": LENGTH, "include_stop_str_in_output": True}
    ours = server.post(request | {names.get(name, name): value for name, value in settings.items()})["choices"]
    assert [choice["text"] for choice in ours] == texts
    assert [choice["score"] for choice in ours] == pytest.approx(scores, rel=1e-4, abs=1e-4)


def test_the_command_prints_each_beam_under_its_score(bolide, theirs, gpt2):
    flags = ["--num-beams", 3, "-n", 2, "--length-penalty", 2, "--early-stopping", "true", "--max-tokens", LENGTH]
    texts, scores = theirs(PROMPT, num_beams=3, num_return_sequences=2, length_penalty=2.0, early_stopping=True)
    expected = [f"[{k + 1} of 2, score {scores[k]:.3f}]\n{texts[k].removesuffix(chr(10))}\n" for k in range(2)]
    assert bolide("generate", gpt2, "--prompt", PROMPT, *DEVICE, *flags).stdout == "".join(expected)


def test_bench_times_beams(bolide, gpt2):
    workload = ["--requests", 1, "--input-len", 4, "--output-len", 3]
    assert "temperature 0:" in bolide("bench", gpt2, *DEVICE, "--num-beams", 2, *workload).stdout
    assert "--step" in bolide.error("bench", gpt2, "--num-beams", 2, "--step", "decode=1x8", status=2)
