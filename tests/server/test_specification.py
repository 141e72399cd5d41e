"""Replies against OpenAI's own OpenAPI document."""

import json

import jsonschema
import pytest
import yaml


def with_nulls(schema):
    """The document still uses OpenAPI 3.0's `nullable`, which JSON Schema lacks."""
    if isinstance(schema, list):
        return [with_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: with_nulls(value) for key, value in schema.items()}
    return {"anyOf": [plain, {"type": "null"}]} if schema.get("nullable") is True else plain


@pytest.fixture(scope="module")
def validate(public_data):
    document = yaml.load((public_data / "api/openai-openapi.yaml").read_text(), yaml.CSafeLoader)
    components = {"schemas": with_nulls(document["components"]["schemas"])}
    return lambda name, reply: jsonschema.Draft202012Validator(
        {"$ref": f"#/components/schemas/{name}", "components": components}
    ).validate(reply)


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


def test_models_and_errors(smol, validate):
    validate("ListModelsResponse", json.loads(smol.request("GET", "/v1/models").body))
    validate("ErrorResponse", smol.post({"prompt": "a", "n": 0}, status=400))
    validate("ErrorResponse", smol.post({}, "/nowhere", status=404))
    with pytest.raises(jsonschema.ValidationError):
        validate("CreateCompletionResponse", smol.post({}, status=400))
