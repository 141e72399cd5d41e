"""A field is honoured or refused by name, and a client's mistake is never a 500."""

import json
import random

import pytest

CHAT = "/v1/chat/completions"
BASE = {"prompt": [1, 2, 3], "max_tokens": 2, "temperature": 0}
HELLO = {"role": "user", "content": "Hi"}

LACKED = {
    "suffix": ("", "end"),
    "tools": ([], [{"type": "function", "function": {"name": "f"}}]),
    "tool_choice": ("none", "required"),
    "reasoning_effort": (None, "high"),
    "never_heard_of": (None, 0),
}


@pytest.mark.parametrize("name", LACKED)
def test_a_field_that_we_lack_passes_only_when_neutral(tiny, name):
    neutral, active = LACKED[name]
    assert tiny.post(BASE | {name: neutral})["choices"] == tiny.post(BASE)["choices"]
    error = tiny.post(BASE | {name: active, "stream": True}, status=400)["error"]
    assert (error["param"], error["code"]) == (name, "unsupported_parameter") and name in error["message"]


def test_harmless_fields_pass(tiny):
    harmless = {"model": "tgi", "user": "u", "metadata": {"a": "b"}, "store": False, "top_k": -1, "stop": [""]}
    assert tiny.post(BASE | harmless)["choices"] == tiny.post(BASE)["choices"]


@pytest.mark.parametrize(
    "change, words",
    [
        ({"prompt": None}, "'prompt' is required"),
        ({"prompt": []}, "'prompt' must not be empty"),
        ({"prompt": [[]]}, "prompt"),
        ({"prompt": 5}, "'prompt' must be a string or"),
        ({"prompt": [1, -1]}, "'prompt[1]' must be a token id, but is -1"),
        ({"prompt": [[1], [2, 2**32]]}, "'prompt[1][1]'"),
        ({"prompt": [[1], [512]]}, "512"),
        ({"prompt": [[1]] * 1025}, "at most 1024"),
        ({"prompt": [[1]] * 9, "n": 128}, "at most 1024, but is 1152"),
        ({"prompt": "text"}, "tokenizer"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": 1.5}, "'max_tokens' must be an integer, but is 1.5"),
        ({"max_tokens": 2**64 - 1}, "'max_tokens' must be an integer below"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": 1e300}, "temperature"),
        ({"temperature": "hot"}, "'temperature' must be a number, but is a string"),
        ({"top_p": 1.5}, "top_p"),
        ({"top_k": -2}, "top_k"),
        ({"n": 0}, "'n' must be from 1 to 128, but is 0"),
        ({"logprobs": 21}, "from 0 to 20"),
        ({"logprobs": True}, "'logprobs' must be an integer"),
        ({"stop": ["a", None]}, "'stop[1]' must be a string, but is null"),
        ({"stop": ["a"] * 257}, "at most 256"),
        ({"logit_bias": {"five": 1}}, "'logit_bias.five' must be named by a token id"),
        ({"bad_words_ids": [[1], None]}, "'bad_words_ids[1]' must be a token id"),
        ({"seed": 1, "random_seed": 1}, "'random_seed' is another name for 'seed'"),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "'guided_choice' cannot be combined"),
        ({"response_format": {"type": "json_schema"}}, "'response_format.schema' is required"),
        ({"response_format": {"type": "yaml"}}, "'response_format.type' must be text, json_object"),
        ({"attention_sinks": 4}, "needs 'rolling_window'"),
        ({"prompt": [[1]] * 9, "num_beams": 128}, "at most 1024, but is 1152"),
        ({"stream": "yes"}, "'stream' must be true or false"),
        ({"stream_options": {"other": 1}}, "'stream_options.other' is not supported"),
    ],
)
def test_a_wrong_value_is_named(tiny, change, words):
    assert words in tiny.post(BASE | change, status=400)["error"]["message"]


@pytest.mark.parametrize(
    "change, field",
    [
        ({"messages": []}, "messages"),
        ({"messages": [None]}, "messages[0]"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [HELLO, {"role": "function", "content": "4"}]}, "messages[1].role"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0].type"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"chat_template_kwargs": []}, "chat_template_kwargs"),
        ({"echo": True}, "echo"),
    ],
)
def test_a_wrong_chat_field_is_named(scripted, change, field):
    assert scripted.post({"messages": [HELLO]} | change, CHAT, 400)["error"]["param"] == field


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"null", b'{"prompt": "\xff"}', b'{"prompt": "\\ud800"}', b'{"n": NaN}', b"[" * 10_000]
)
def test_a_body_that_is_not_a_json_object(tiny, body):
    assert "the request body" in tiny.post(body, status=400)["error"]["message"]


@pytest.mark.parametrize(
    "length, limit, produced",
    [(3, {}, 16), (63, {}, 1), (3, {"max_tokens": None}, 61), (63, {"max_tokens": 1}, 1), (64, {"max_tokens": 0}, 0)],
)
def test_the_output_budget(tiny, length, limit, produced):
    assert tiny.post({"prompt": [1] * length, "ignore_eos": True} | limit)["usage"]["completion_tokens"] == produced


@pytest.mark.parametrize(
    "length, limit", [(64, {}), (65, {}), (65, {"max_tokens": 0}), (63, {"max_tokens": 2}), (3, {"max_tokens": 10**12})]
)
def test_overflow_gives_both_numbers(tiny, length, limit):
    error = tiny.post({"prompt": [1] * length, "stream": True} | limit, status=400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert "maximum context length is 64" in error["message"] and str(length) in error["message"]


def test_odd_values_in_any_field_never_give_a_500(tiny):
    names = [
        "prompt",
        "max_tokens",
        "temperature",
        "top_p",
        "top_k",
        "seed",
        "n",
        "stop",
        "logprobs",
        "echo",
        "stream",
        "stream_options",
        "ignore_eos",
    ]
    values = [None, True, False, 0, 1, -1, 2**31, 2**63 - 1, -(2**63), 2**64, 1e-320, 1e39, "", "a", [], [0], [[0]], {}]
    chooser = random.Random(1)
    statuses = set()
    for _ in range(400):
        body = BASE | {name: chooser.choice(values) for name in chooser.sample(names, 2)}
        reply = tiny.request("POST", "/v1/completions", body)
        assert reply.status == 400 or b'"error"' not in reply.body, (json.dumps(body), reply.body)
        statuses.add(reply.status)
    assert statuses == {200, 400}
    tiny.wait_for(waiting=0, running=0, kv_tokens_in_use=0)
