"""Tools and reasoning in chat completions, and one prompt for one conversation in every protocol."""

import json

import pytest
from server.answers import (
    AGENT_ANSWER,
    ARGUMENTS,
    CALL,
    CALLED,
    CONTENT,
    CUTS,
    END,
    REASONING,
    WEATHER,
    conversations,
    user,
)

CHAT = "/v1/chat/completions"
TOOL = {"type": "function", "function": WEATHER}


@pytest.mark.parametrize("cut", CUTS)
def test_streamed_calls_add_up_to_the_unstreamed_ones(scripted, cut):
    completions = scripted.client().chat.completions
    request = {"model": "any", "messages": user(AGENT_ANSWER), "n": 2, "extra_body": cut}
    with completions.stream(**request) as stream:
        streamed = stream.get_final_completion()
    whole = completions.create(**request)
    for choice in [*whole.choices, *streamed.choices]:
        message = choice.message
        assert (message.reasoning_content, message.reasoning, message.content) == (REASONING, REASONING, CONTENT)
        assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [
            ("f", text) for text in ARGUMENTS
        ]
        assert [call.id for call in message.tool_calls] == [call.id for call in whole.choices[0].message.tool_calls]
        assert choice.finish_reason == "tool_calls"


@pytest.mark.parametrize("choice", ["weather", {"type": "function", "function": {"name": "weather"}}])
def test_a_call_alone_has_no_content(scripted, choice):
    request = {"messages": user(CALL + "{}" + CALLED + END), "tools": [TOOL], "tool_choice": choice}
    message = scripted.post(request, CHAT)["choices"][0]["message"]
    assert (message["content"], message["tool_calls"][0]["function"]["name"]) == (None, "weather")


def test_a_call_that_was_cut_off_ends_in_length(scripted):
    assert scripted.post({"messages": user(CALL + "{}")}, CHAT)["choices"][0]["finish_reason"] == "length"


def seen_by_template(server, path, request):
    request |= {"chat_template_kwargs": {"show": True}}
    message = server.post(request, path, 400)["error"]["message"]
    return json.loads(message[message.index("<<") + 2 : message.rindex(">>")])


def test_every_protocol_gives_the_template_the_same_conversation(tiny_chat):
    seen, *others = (seen_by_template(tiny_chat, path, request) for path, request in conversations().items())
    assert others == [seen, seen]
    assert seen["messages"][2]["tool_calls"][0]["function"]["arguments"] == {"city": "Rome"}
    assert seen["messages"][2]["reasoning_content"] == "Hm." and seen["messages"][3]["tool_call_id"] == "call12345"
    assert (seen["tools"], seen["thinks"], seen["effort"]) == ([TOOL], True, "low")


def test_tools_keep_their_order_of_keys_and_may_be_narrowed(tiny_chat):
    other = {"type": "function", "function": {"arguments": {"type": "object"}, "name": "other"}}
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "other"}}]}
    request = {"messages": user("a"), "tools": [TOOL, other], "reasoning_effort": "none"}
    seen = seen_by_template(
        tiny_chat, CHAT, request | {"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}}
    )
    assert [list(tool["function"]) for tool in seen["tools"]] == [["parameters", "name"]] and seen["thinks"] is False
