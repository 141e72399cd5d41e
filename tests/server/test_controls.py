"""Each control reaches the engine, under each of its names and in each protocol. Real GPT-2 and SmolLM2."""

import json
import re

import anthropic
import openai
import pydantic
import pytest
import text_generation
from huggingface_hub import InferenceClient
from server.answers import SCHEMA, WEATHER, user
from server.harness import Server, wait_until, write_config

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

COLOURS = ("red green blue " * 6).strip()
RED, GREEN, BLUE, END_OF_TEXT = 2266, 4077, 4171, 50256
PLAIN = " red green blue red"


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


def test_truncation_never_drops_the_whole_prompt(tiny_text):
    request = {"messages": user("a b c"), "max_tokens": 64, "truncate": -1}
    assert "'truncate'" in tiny_text.post(request, "/v1/messages", 400)["error"]["message"]


def test_a_salt_keeps_caches_apart(tiny_chat):
    def cached(salt):
        usage = tiny_chat.post({"prompt": [7] * 200, "max_tokens": 1, "cache_salt": salt})["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    assert [cached(salt) for salt in "aab"] == [False, True, False]


def test_truncation_to_what_fits(tiny):
    assert (
        tiny.post({"prompt": [1] * 99, "max_tokens": 4, "truncate_prompt_tokens": -1})["usage"]["prompt_tokens"] == 60
    )


@pytest.mark.parametrize(
    "change",
    [
        {"repetition_penalty": 5},
        {"no_repeat_ngram_size": 3},
        {"logit_bias": {str(RED): -100}},
        {"embedding_bias": [0] * RED + [-100]},
        {"bad_words": ["red"]},
        {"bad_words_ids": [[BLUE, RED]]},
        {"bad_token_ids": [RED]},
    ],
)
def test_penalties_and_bans_break_the_pattern(gpt2, complete, change):
    (choice,) = complete(**change)
    assert complete()[0]["text"] == PLAIN and not choice["text"].startswith(" red")
    native = gpt2.post({"inputs": COLOURS, "parameters": {"max_new_tokens": 4} | change}, "/generate")
    assert native["generated_text"] == choice["text"]


@pytest.mark.parametrize("name", ["presence_penalty", "frequency_penalty"])
def test_penalties_on_the_output(complete, name):
    assert complete(**{name: 2}, prompt="a b a b a", max_tokens=16) != complete(prompt="a b a b a", max_tokens=16)


@pytest.mark.parametrize("name", ["min_tokens", "min_new_tokens"])
def test_a_minimum_length(complete, name):
    ending = {"logit_bias": {str(END_OF_TEXT): 100}}
    assert [complete(**ending, **more)[0]["text"] for more in ({}, {name: 2})] == ["", " red green"]


def test_stop_tokens(complete):
    assert complete(stop_token_ids=[BLUE])[0]["text"] == " red green"
    assert complete(stop_token_ids=[[GREEN, BLUE]])[0]["text"] == " red"
    assert complete(stop_token_ids=[GREEN], include_stop_str_in_output=True)[0]["text"] == " red green"


def test_cutoffs_and_the_watermark(complete):
    def sample(**change):
        return complete(prompt="Once", temperature=3, random_seed=1, max_tokens=6, **change)[0]["text"]

    free, greedy = sample(), sample(top_k=1)
    assert sample(min_p=1) == greedy != free != sample(typical_p=0.01)
    assert sample(top_p=1, top_p_decay=1e-9, top_p_min=1e-9) not in (free, greedy)
    assert len({free, sample(watermark={"delta": 50}), sample(watermark={"delta": 50, "key": 1})}) == 3
    assert sample(watermark=True) == sample(watermark={"gamma": 0.5, "delta": 2})


@pytest.mark.parametrize(
    "change",
    [
        {"guided_regex": "x[0-9]"},
        {"guided_choice": ["x1", "x2"]},
        {"guided_grammar": 'root ::= "x" [0-9]'},
        {"structured_outputs": {"regex": "x[0-9]"}},
        {"structured_outputs": {"choice": ["x1", "x2"]}},
        {"structured_outputs": {"grammar": 'root ::= "x" [0-9]'}},
        {"response_format": {"type": "regex", "regex": "x[0-9]"}},
        {"response_format": {"type": "ebnf", "ebnf": 'root ::= "x" [0-9]'}},
        {"grammar": {"type": "regex", "value": "x[0-9]"}},
    ],
)
def test_formats_of_text(tiny_text, change):
    (choice,) = tiny_text.post({"prompt": "a"} | change)["choices"]
    assert re.fullmatch("x[0-9]", choice["text"]) and choice["finish_reason"] == "stop"


@pytest.mark.parametrize(
    "change",
    [
        {"guided_json": SCHEMA},
        {"guided_json": json.dumps(SCHEMA)},
        {"structured_outputs": {"json": SCHEMA}},
        {"response_format": {"type": "json", "schema": SCHEMA}},
        {"grammar": {"type": "json_schema", "value": {"name": "place", "schema": SCHEMA}}},
    ],
)
def test_shapes_of_a_schema(tiny_chat, change):
    text = tiny_chat.post({"prompt": "a", "max_tokens": 200} | change)["choices"][0]["text"]
    assert json.loads(text)["city"] in ("Paris", "Rome")


class Capital(pydantic.BaseModel):
    city: str


@pytest.mark.filterwarnings("ignore:The `dict` method")
def test_each_clients_structured_output(smol):
    question = "What is the capital of France? Answer in JSON."
    schema, common = Capital.model_json_schema(), {"model": "any", "messages": user(question), "max_tokens": 30}
    client, claude = smol.client(), anthropic.Anthropic(base_url=smol.url, api_key="key")
    hub_format = {"type": "json_schema", "json_schema": {"name": "capital", "schema": schema}}
    hub = InferenceClient(base_url=smol.url).chat_completion(user(question), response_format=hub_format, max_tokens=30)
    prompt = smol.post(common, "/chat_tokenize")["templated_text"]
    native = text_generation.Client(smol.url, timeout=120).generate(prompt, grammar={"type": "json", "value": schema})
    answers = [
        client.chat.completions.parse(response_format=Capital, **common).choices[0].message.parsed,
        client.responses.parse(model="any", input=question, text_format=Capital, max_output_tokens=30).output_parsed,
        claude.messages.parse(output_format=Capital, **common).parsed_output,
        *map(Capital.model_validate_json, (hub.choices[0].message.content, native.generated_text)),
    ]
    assert answers == [Capital(city="Paris")] * 5


def test_a_bad_schema_is_a_400_even_for_a_stream(tiny_text):
    with pytest.raises(openai.BadRequestError):
        extra = {"guided_json": {"$ref": "#/$defs/absent"}}
        tiny_text.client().completions.create(model="any", prompt="a", stream=True, extra_body=extra)


def test_a_required_call_and_its_result_in_each_protocol(smol):
    client, claude = smol.client(), anthropic.Anthropic(base_url=smol.url, api_key="key").messages
    question, common = user("What is the weather in Rome?"), {"model": "any"}

    request = common | {"tools": [{"type": "function", "function": WEATHER}], "max_tokens": 60}
    choice = {"type": "function", "function": {"name": "weather"}}
    first = client.chat.completions.create(messages=question, tool_choice=choice, **request).choices[0]
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls" and json.loads(call.function.arguments)["city"] in ("Paris", "Rome")
    history = [*question, first.message, {"role": "tool", "tool_call_id": call.id, "content": "Sun"}]
    assert client.chat.completions.create(messages=history, **request | {"max_tokens": 1}).usage.completion_tokens == 1

    request = common | {"tools": [{"type": "function"} | WEATHER], "parallel_tool_calls": False}
    output = client.responses.create(input=question, tool_choice="required", max_output_tokens=60, **request).output
    assert json.loads(output[-1].arguments) == json.loads(call.function.arguments)
    history = [*question, *output, {"type": "function_call_output", "call_id": output[-1].call_id, "output": "Sun"}]
    assert client.responses.input_tokens.count(input=history, **request).input_tokens > 0

    request = common | {"tools": [{"name": "weather", "description": WEATHER["description"], "input_schema": SCHEMA}]}
    reply = claude.create(messages=question, tool_choice={"type": "tool", "name": "weather"}, max_tokens=60, **request)
    assert reply.stop_reason == "tool_use" and reply.content[-1].input["city"] in ("Paris", "Rome")
    result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": "Sun"}
    history = [*question, {"role": "assistant", "content": reply.content}, *user([result])]
    assert claude.count_tokens(messages=history, **request).input_tokens > reply.usage.input_tokens


def test_a_rolling_window_outgrows_the_context(binaries, tmp_path):
    request = {"prompt": [1], "max_tokens": 400, "ignore_eos": True}
    with Server(binaries / "bolide", write_config(tmp_path), "--random-weights", "--max-context", 256) as server:
        assert server.post(request, status=400)["error"]["code"] == "context_length_exceeded"
        reply = server.post(request | {"rolling_window": 128, "sink_token_length": 2})
        assert reply["usage"]["completion_tokens"] == 400


def test_beams_under_each_name(gpt2, complete):
    def search(**change):
        return complete(prompt="The capital of France is", early_stopping=True, length_penalty=1, **change)

    first, second = beams = search(num_beams=3, n=2)
    assert first["score"] >= second["score"] and first["text"] != second["text"]
    assert search(beam_width=3, num_return_sequences=2) == search(use_beam_search=True, best_of=3, n=2) == beams
    parameters = {"num_beams": 3, "max_new_tokens": 4, "early_stopping": 1}
    native = gpt2.post({"inputs": "The capital of France is", "parameters": parameters}, "/generate")
    assert native["generated_text"] == first["text"]


def test_best_of_keeps_the_likeliest(complete):
    def mean(choice):
        return sum(choice["logprobs"]["token_logprobs"]) / len(choice["logprobs"]["tokens"])

    request = {"prompt": ["Once", "Twice"], "temperature": 1, "seed": 1, "logprobs": 0}
    everything, kept = complete(n=4, **request), complete(n=1, best_of=4, **request)
    assert [choice["text"] for choice in kept] == [max(everything[at : at + 4], key=mean)["text"] for at in (0, 4)]


def test_choices_share_their_prompt_and_equal_single_requests(binaries, tmp_path):
    request = {"prompt": [*range(300)], "max_tokens": 4, "temperature": 1, "ignore_eos": True, "logprobs": 0}
    with Server(binaries / "bolide", write_config(tmp_path), "--random-weights", "--max-sequences", 2) as server:
        reply = server.post(request | {"n": 5, "seed": 7})
        assert (reply["usage"]["prompt_tokens"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]) == (300, 0)
        wait_until(lambda: "prompt_tokens=300 cached_tokens=0 output_tokens=20" in server.logged())
        singles = [server.post(request | {"seed": 7 + index})["choices"][0]["text"] for index in range(5)]
        assert [choice["text"] for choice in reply["choices"]] == singles and len(set(singles)) == 5
        echoed = server.post(request | {"n": 2, "best_of": 2, "echo": True})["choices"]
        assert [len(choice["logprobs"]["token_logprobs"]) for choice in echoed] == [304, 304]
        assert "best_of" in server.post(request | {"n": 3, "best_of": 2}, status=400)["error"]["message"]
