"""Replies against OpenAI's and TGI's own OpenAPI documents."""

import json

import jsonschema
import pytest
import yaml
from server.answers import AGENT_ANSWER, WEATHER, user


def with_nulls(schema):
    """The document still uses OpenAPI 3.0's `nullable`, which JSON Schema lacks."""
    if isinstance(schema, list):
        return [with_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") is True else plain


def validator(path):
    components = {"schemas": with_nulls(yaml.load(path.read_text(), yaml.CSafeLoader)["components"]["schemas"])}
    return lambda name, reply: jsonschema.Draft202012Validator(
        {"$ref": f"#/components/schemas/{name}", "components": components}
    ).validate(reply)


@pytest.fixture(scope="module")
def validate(public_data):
    return validator(public_data / "api/openai-openapi.yaml")


@pytest.fixture(scope="module")
def validate_tgi(public_data):
    return validator(public_data / "api/tgi-openapi.json")


@pytest.mark.parametrize("logprobs", [None, 2])
def test_completions(smol, validate, logprobs):
    request = {"prompt": "Once upon", "max_tokens": 3, "n": 2, "logprobs": logprobs}
    validate("CreateCompletionResponse", smol.post(request))
    for event in smol.post(request | {"stream": True})[:-1]:
        # The document has no schema for a chunk, and this one has no room for a choice that is unfinished.
        event["choices"][0]["finish_reason"] = event["choices"][0]["finish_reason"] or "stop"
        validate("CreateCompletionResponse", event)


@pytest.mark.parametrize("logprobs", [{}, {"logprobs": True, "top_logprobs": 2}])
def test_chat(smol, validate, logprobs):
    request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 3, "n": 2} | logprobs
    validate("CreateChatCompletionResponse", smol.post(request, "/v1/chat/completions"))
    events = smol.post(request | {"stream": True, "stream_options": {"include_usage": True}}, "/v1/chat/completions")
    assert events.pop() == "[DONE]"
    for event in events:
        validate("CreateChatCompletionStreamResponse", event)


def test_chat_with_reasoning_and_calls(scripted, validate):
    request = {"messages": user(AGENT_ANSWER), "no_repeat_ngram_size": 9}
    validate("CreateChatCompletionResponse", scripted.post(request, "/v1/chat/completions"))
    for event in scripted.post(request | {"stream": True}, "/v1/chat/completions")[:-1]:
        validate("CreateChatCompletionStreamResponse", event)


@pytest.mark.parametrize(
    "change",
    [
        {"tools": [{"type": "function"} | WEATHER], "instructions": "a", "temperature": 0.5, "metadata": {"a": "b"}},
        {"tools": [{"type": "custom", "name": "f"}], "reasoning": {"effort": "low"}},
        {"max_output_tokens": 20},
    ],
)
def test_responses(scripted, validate, change):
    request = {"input": AGENT_ANSWER, "no_repeat_ngram_size": 9} | change
    validate("Response", scripted.post(request, "/v1/responses"))
    validate("TokenCountsResource", scripted.post(request, "/v1/responses/input_tokens"))
    for event in scripted.post(request | {"stream": True}, "/v1/responses"):
        validate("ResponseStreamEvent", event)


def test_a_failed_response(scripted, validate):
    validate("ResponseStreamEvent", scripted.post({"input": "<not finite>", "stream": True}, "/v1/responses")[-1])


def test_the_routes_of_tgi(smol, validate_tgi):
    parameters = {"max_new_tokens": 3, "details": True, "top_n_tokens": 2, "do_sample": True}
    request = {"inputs": "Once upon", "parameters": parameters}
    for more in ({"details": False}, {"best_of": 2, "decoder_input_details": True}):
        validate_tgi("GenerateResponse", smol.post(request | {"parameters": parameters | more}, "/generate"))
    validate_tgi("GenerateResponse", smol.post(request, "/")[0])
    for event in smol.post(request, "/generate_stream"):
        validate_tgi("StreamResponse", event)
    validate_tgi("TokenizeResponse", smol.post(request, "/tokenize"))
    validate_tgi("ChatTokenizeResponse", smol.post({"messages": user("Hi")}, "/chat_tokenize"))
    validate_tgi("ChatCompletion", smol.post({"messages": user("Hi"), "max_tokens": 2}, "/v1/chat/completions"))
    validate_tgi("CompletionFinal", smol.post({"prompt": "Hi", "max_tokens": 2}))
    validate_tgi("Info", json.loads(smol.request("GET", "/info").body))
    validate_tgi("ErrorResponse", smol.post({}, "/generate", 422))
    with pytest.raises(jsonschema.ValidationError):
        validate_tgi("GenerateResponse", smol.post({}, "/generate", 422))


def test_models_and_errors(smol, validate):
    validate("ListModelsResponse", json.loads(smol.request("GET", "/v1/models").body))
    validate("ErrorResponse", smol.post({"prompt": "a", "n": 0}, status=400))
    validate("ErrorResponse", smol.post({}, "/nowhere", status=404))
    with pytest.raises(jsonschema.ValidationError):
        validate("CreateCompletionResponse", smol.post({}, status=400))
