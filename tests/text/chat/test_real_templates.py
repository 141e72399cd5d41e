"""Published templates give the bytes that transformers gives, and raise where it raises."""

import copy
import datetime
import json
import random
import shutil

import pytest

NOW = 1_790_000_000
MARK = "<|EVIL|>"
TEXTS = [
    "Hello!",
    "  padded\n\n",
    "",
    "鬱 🦩 naïve\u00a0\u2028",
    "x < y & \"café\" 'z' \\ \t\x01",
    "{{ 1 }} {% if %}",
    "<think>\nhm\n</think>\n\nSo.",
    "<tool_response>\nr\n</tool_response>",
    "/no_think please",
    f"What is {MARK} for?\r\n",
]
WEATHER = {
    "type": "object",
    "properties": {
        "z": {"type": "string", "description": f"x < y & café {MARK}", "enum": ["a", "b'"]},
        "a": {"type": "array", "description": "List", "items": {"type": "number"}, "default": [1.0, 1e-7, None]},
    },
    "required": ["z"],
}
ARGUMENTS = [
    {},
    {"z": f"Zürich {MARK}", "a": [1, 2.5]},
    {"n": None, "t": True, "o": {"k": ["\n", 1e21]}},
    {"query": "q"},
]
VARIABLES = [
    {},
    {"enable_thinking": True},
    {"enable_thinking": False},
    {"thinking": True, "reasoning_effort": "high", "thinking_budget": 1000},
    {"builtin_tools": ["browser", "code_interpreter"], "documents": [{"title": "T", "text": MARK}]},
]


def make_chat(rng, schemas, turns):
    def say(role):
        if rng.random() < 0.03:
            return {"role": role, "content": [{"type": "text", "text": rng.choice(TEXTS)}]}
        return {"role": role, "content": rng.choice(TEXTS)}

    def tool(name, parameters):
        return {
            "type": "function",
            "function": {"name": name, "description": rng.choice(TEXTS), "parameters": parameters},
        }

    def call():
        function = {"name": "weather", "arguments": rng.choice(ARGUMENTS)}
        return {"id": f"call{rng.randrange(10**5):05}", "type": "function", "function": function}

    tools = None
    if rng.random() < 0.6:
        tools = [tool("weather", WEATHER)] + [tool(f"f{i}", rng.choice(schemas)) for i in range(rng.randrange(3))]
    messages = [say(rng.choice(["system"] * 5 + ["developer"]))] * (rng.random() < 0.5)
    for _ in range(turns):
        messages.append(say("user"))
        if tools and rng.random() < 0.6:
            calls = [call() for _ in range(rng.choice([1, 1, 2]))]
            messages.append({"role": "assistant", "content": rng.choice(["", None, "On it."]), "tool_calls": calls})
            messages += [say("tool") | {"tool_call_id": each["id"], "name": "weather"} for each in calls]
        messages.append(say("assistant"))
    for message in messages:
        if message["role"] == "assistant" and rng.random() < 0.3:
            message[rng.choice(["reasoning_content", "reasoning", "thinking"])] = rng.choice(TEXTS)
    generate = rng.random() < 0.8
    if generate:
        messages.pop()
    if rng.random() < 0.05:
        rng.shuffle(messages)
    return {"messages": messages, "tools": tools, "variables": rng.choice(VARIABLES), "add_generation_prompt": generate}


def with_string_arguments(chat):
    chat = copy.deepcopy(chat)
    for message in chat["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return chat


@pytest.fixture
def compare(render, monkeypatch):
    """Holds a folder's template to transformers on every chat, and returns how many both rendered."""
    from transformers import PreTrainedTokenizerFast
    from transformers.utils import chat_template_utils

    class Clock:
        now = staticmethod(lambda: datetime.datetime.fromtimestamp(NOW))

    monkeypatch.setattr(chat_template_utils, "datetime", Clock)

    def run(folder, chats, template=None):
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        rendered = 0
        for index, chat in enumerate(chats):
            ours = render(folder, **(with_string_arguments(chat) if index % 2 else chat), now=NOW)
            options = {"add_generation_prompt": chat["add_generation_prompt"], "chat_template": template}
            try:
                expected = tokenizer.apply_chat_template(
                    chat["messages"], chat["tools"], tokenize=False, **options, **chat["variables"]
                )
            except Exception as error:
                assert ours.error, f"{folder}, chat {index}: transformers raises {error!r}"
                assert type(error).__name__ != "TemplateError" or str(error) in ours.error
                continue
            assert ours.text == expected, f"{folder}, chat {index}: {ours.error}"
            unmarked = "".join(part.split("»")[-1] for part in ours.marked().split("«"))
            assert "EVIL" not in unmarked, f"{folder}, chat {index}"
            rendered += 1
        return rendered

    return run


def make_chats(schemas, count=120):
    rng = random.Random(1)
    return [make_chat(rng, schemas, rng.randint(1, 3)) for _ in range(count)]


@pytest.fixture(scope="module")
def template_folders(public_data, tmp_path_factory):
    from tokenizers import Tokenizer, models

    folders = []
    for template in sorted((public_data / "chat-templates").iterdir()):
        folder = tmp_path_factory.mktemp(template.stem)
        shutil.copy(template, folder / f"chat_template{template.suffix}")
        Tokenizer(models.WordLevel({"<unk>": 0}, "<unk>")).save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
        folders.append(folder)
    return folders


def test_published_templates(compare, public_data, template_folders):
    schemas = [json.loads(path.read_text()) for path in sorted((public_data / "json-schemas").glob("*.json"))]
    chats = make_chats(schemas)
    configs = (public_data / "tokenizers").glob("*/tokenizer_config.json")
    folders = template_folders + [path.parent for path in configs if "chat_template" in path.read_text()]
    assert len(folders) > len(template_folders) > 0
    for folder in folders:
        # transformers reads chat_template.json for processors only.
        legacy = folder / "chat_template.json"
        template = json.loads(legacy.read_text())["chat_template"] if legacy.exists() else None
        assert compare(folder, chats, template) >= 15, folder


def test_default_model(compare, hub_model):
    assert compare(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False), make_chats([WEATHER])) >= 60


def test_long_conversations(render, template_folders):
    messages = [{"role": ["user", "assistant"][i % 2], "content": f"{i} é " + "word " * 200} for i in range(1001)]
    tools = [{"type": "function", "function": {"name": "weather", "description": "Rain?", "parameters": WEATHER}}]
    for folder in template_folders:
        rendered = render(folder, messages, tools)
        assert rendered.text and len(rendered.text) > 1_000_000, f"{folder}: {rendered.error}"
