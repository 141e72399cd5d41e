"""Answers for the scripted engine to give, and conversations with tools."""

import json

THINK, SAY, CALL, CALLED, END = "\1\2\3\4\5"

REASONING, CONTENT = 'Two "calls".\n', "On it, 鬱 🦩"
ARGUMENTS = ['{"n": 407, "path": "a\\\\b é"}', "{}"]
AGENT_ANSWER = THINK + REASONING + SAY + CONTENT + "".join(CALL + text + CALLED for text in ARGUMENTS) + END

# Requests that take the answer a byte at a time, in pieces of every small size, and whole.
CUTS = [{"no_repeat_ngram_size": size} for size in (1, 2, 3, 5, 7, 11, 1000)]

SCHEMA = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
SCHEMA["additionalProperties"] = False
WEATHER = {"name": "weather", "description": "The weather in a city.", "parameters": SCHEMA}


def user(content):
    return [{"role": "user", "content": content}]


def conversations():
    """One conversation with a tool, as a request to each chat route."""
    arguments = {"city": "Rome"}
    call = {"id": "call12345", "type": "function", "function": {"name": "weather", "arguments": json.dumps(arguments)}}
    chat = {
        "messages": [
            {"role": "system", "content": "One\nTwo"},
            *user("Weather?"),
            {"role": "assistant", "content": "Wait.", "reasoning": "Hm.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call12345", "content": "Sun"},
            *user("And?"),
        ],
        "tools": [{"type": "function", "function": WEATHER}],
        "reasoning_effort": "low",
    }
    responses = {
        "instructions": "One",
        "input": [
            {"role": "developer", "content": [{"type": "input_text", "text": "Two"}]},
            *user("Weather?"),
            {"type": "reasoning", "id": "r", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Wait.", "annotations": []}]},
            {"type": "function_call", "call_id": "call12345", "status": "completed"} | call["function"],
            {"type": "function_call_output", "call_id": "call12345", "output": "Sun"},
            *user("And?"),
        ],
        "tools": [{"type": "function", "strict": False} | WEATHER],
        "reasoning": {"effort": "low"},
    }
    answer = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "call12345", "name": "weather", "input": arguments},
    ]
    result = {"type": "tool_result", "tool_use_id": "call12345", "content": [{"type": "text", "text": "Sun"}]}
    messages = {
        "system": [{"type": "text", "text": text} for text in ("One", "Two")],
        "messages": [
            *user("Weather?"),
            {"role": "assistant", "content": answer},
            *user([result, {"type": "text", "text": "And?"}]),
        ],
        "tools": [{"name": "weather", "description": WEATHER["description"], "input_schema": SCHEMA}],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
    }
    return {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages | {"max_tokens": 1}}
