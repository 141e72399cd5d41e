"""Answers for the scripted engine to give, and the tools that go with them."""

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
