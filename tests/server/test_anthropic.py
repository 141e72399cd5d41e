"""/v1/messages, through Anthropic's client."""

import json

import anthropic
import pytest
from server.answers import AGENT_ANSWER, ARGUMENTS, CONTENT, CUTS, REASONING, user

QUESTION = user("What is the capital of France?")
GREEDY = {"model": "claude", "extra_body": {"temperature": 0}}


def messages_of(server):
    return anthropic.Anthropic(base_url=server.url, api_key="a-secret-key", max_retries=0, timeout=120).messages


def both_ways(server, **request):
    """The reply, which must be the same when streamed."""
    messages = messages_of(server)
    whole = messages.create(**request)
    with messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    first, second = (reply.model_dump(exclude={"id", "usage"}, exclude_none=True) for reply in (whole, streamed))
    assert first == second and streamed.usage.output_tokens == whole.usage.output_tokens
    return anthropic.types.Message.model_validate(whole.model_dump())


def test_an_answer_and_its_count(smol):
    request = {"messages": QUESTION, "system": "Be brief.", "model": "claude"}
    reply = both_ways(smol, max_tokens=30, **request | GREEDY)
    assert "Paris" in reply.content[0].text and (reply.stop_reason, reply.stop_sequence) == ("end_turn", None)
    count = messages_of(smol).count_tokens(**request).input_tokens
    assert reply.usage.input_tokens + reply.usage.cache_read_input_tokens == count


def test_a_stop_sequence_is_named(smol):
    reply = both_ways(smol, messages=QUESTION, max_tokens=30, stop_sequences=["never", "of Fr"], **GREEDY)
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ("The capital ", "stop_sequence", "of Fr")


def test_a_last_message_of_the_assistant_is_continued(smol):
    begun = [*QUESTION, {"role": "assistant", "content": "The capital of France is"}]
    reply = both_ways(smol, messages=begun, max_tokens=1, **GREEDY)
    assert (reply.content[0].text, reply.stop_reason) == (" Paris", "max_tokens")


@pytest.mark.parametrize("cut", CUTS)
def test_reasoning_text_and_calls_are_blocks(scripted, cut):
    reply = both_ways(scripted, model="claude", messages=user(AGENT_ANSWER), max_tokens=999, extra_body=cut)
    thinking, text, *calls = reply.content
    assert (thinking.thinking, text.text, reply.stop_reason) == (REASONING, CONTENT, "tool_use")
    assert [(call.name, call.input) for call in calls] == [("f", json.loads(text)) for text in ARGUMENTS]


def test_the_order_of_events(scripted):
    events = scripted.post({"messages": user("ab"), "max_tokens": 2, "stream": True}, "/v1/messages")
    assert [event["type"] for event in events] == [
        "message_start",
        *["content_block_start", "content_block_delta", "content_block_delta", "content_block_stop"],
        *["message_delta", "message_stop"],
    ]
    assert events[0]["message"]["usage"]["input_tokens"] == 2


def test_an_agents_later_turns_are_cached(tiny_chat):
    def ask(turn, messages):
        system = [f"x-anthropic-billing-header: turn={turn}", "Be careful. " * 200]
        system = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in system]
        request = {"model": "claude", "max_tokens": 1, "system": system, "metadata": {"user_id": "u"}}
        return messages_of(tiny_chat).create(messages=messages, **request).usage

    first = ask(1, QUESTION)
    later = ask(2, [*QUESTION, {"role": "assistant", "content": "A"}, {"role": "system", "content": "B"}, *QUESTION])
    assert first.cache_read_input_tokens == 0 and later.cache_read_input_tokens > 0.9 * first.input_tokens


def test_the_context_bounds_the_output_and_refuses_a_long_prompt(tiny_chat):
    def ask(words):
        request = {"model": "claude", "max_tokens": 4000, "extra_body": {"ignore_eos": True}}
        return messages_of(tiny_chat).create(messages=user(" a" * words), **request)

    assert ask(2000).stop_reason == "model_context_window_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long.*2048"):
        ask(2048)


@pytest.mark.parametrize(
    "change, words",
    [
        ({"max_tokens": None}, "'max_tokens' is required"),
        ({"messages": user([{"type": "image"}])}, "'messages[0].content[0].type' must be text or tool_result"),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "'tools[0].type'"),
        ({"container": "c"}, "'container' is not supported"),
    ],
)
def test_a_mistake_is_named(scripted, change, words):
    reply = scripted.post({"messages": QUESTION, "max_tokens": 1} | change, "/v1/messages", 400)
    assert anthropic.types.ErrorResponse.model_validate(reply).error.type == "invalid_request_error"
    assert words in reply["error"]["message"]


def test_failures_reach_the_client(scripted):
    messages = messages_of(scripted)
    with pytest.raises(anthropic.RateLimitError):
        messages.create(model="claude", max_tokens=9, messages=user("<queue full>"), stream=True)
    with pytest.raises(anthropic.APIStatusError, match="api_error"):
        list(messages.create(model="claude", max_tokens=9, messages=user("<not finite>"), stream=True))
