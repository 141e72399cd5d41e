"""Each control reaches the engine, under each of its names and in each protocol. Real GPT-2 and SmolLM2."""


import pytest
from server.answers import user

COLOURS = ("red green blue " * 6).strip()
RED, GREEN, BLUE, END_OF_TEXT = 2266, 4077, 4171, 50256
PLAIN = " red green blue red"
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def complete(gpt2):
    return lambda **change: gpt2.post({"prompt": COLOURS, "max_tokens": 4, "temperature": 0} | change)["choices"]


def test_a_time_limit_ends_it_as_a_length_does(tiny):
    request = {"prompt": [1], "max_tokens": 60, "ignore_eos": True, "priority": 3}
    for limit in ({"time_limit": 1e-6}, {"allotted_time_ms": 1e-3}):
        reply = tiny.post(request | limit)
        assert reply["choices"][0]["finish_reason"] == "length" and reply["usage"]["completion_tokens"] < 60
    assert tiny.post(request | {"time_limit": 600})["usage"]["completion_tokens"] == 60


def test_every_stream_has_an_end_even_without_a_token(tiny_chat):
    limit = {"time_limit": 1e-6}
    last = tiny_chat.post({"inputs": "a", "parameters": {"details": True} | limit}, "/generate_stream")[-1]
    assert last["details"]["finish_reason"] == "length"
    request = {"messages": user("a"), "max_tokens": 999, "stream": True} | limit
    assert tiny_chat.post(request, "/v1/messages")[-2]["delta"]["stop_reason"] == "max_tokens"
    assert tiny_chat.post({"input": "a", "stream": True} | limit, "/v1/responses")[-1]["type"] == "response.incomplete"


def test_a_salt_keeps_caches_apart(tiny_chat):
    def cached(salt):
        usage = tiny_chat.post({"prompt": [7] * 200, "max_tokens": 1, "cache_salt": salt})["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    assert [cached(salt) for salt in "aab"] == [False, True, False]


def test_truncation_to_what_fits(tiny):
    assert (
        tiny.post({"prompt": [1] * 99, "max_tokens": 4, "truncate_prompt_tokens": -1})["usage"]["prompt_tokens"] == 60
    )
