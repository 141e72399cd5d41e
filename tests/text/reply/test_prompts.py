"""What a template is shown of tools and of earlier calls."""

import json
import re

import pytest
from text.reply.formats import FORMATS, TOOLS

ALTERNATING = """{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}
{{ raise_exception('roles must alternate') }}{% endif %}[{{ m.role }}]{{ m.content }}{% endfor %}"""


def history(*ids):
    calls = [{"id": id, "type": "function", "function": {"name": "count", "arguments": '{"n": 1}'}} for id in ids]
    return [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *[{"role": "tool", "tool_call_id": id, "content": f"result {ids.index(id)}"} for id in reversed(ids)],
    ]


def plain(parsed):
    return re.sub("[«»]", "", parsed.prompt)


@pytest.mark.parametrize(
    "name, shape",
    [("hermes", r"call_\w{18}"), ("mistral", "[A-Za-z0-9]{9}"), ("kimi", r"functions\.(count:1|wait:2)")],
)
def test_new_ids_have_the_shape_that_the_template_demands(parse, name, shape):
    ids = parse(name, FORMATS[name].calls, history("a")).ids
    assert len(ids) == 2 and all(re.fullmatch(shape, id) for id in ids)


def test_ids_from_elsewhere_are_reshaped_alike_in_calls_and_results(parse):
    prompts = [plain(parse("mistral", messages=history("toolu_01-x", "Abc123xyz"))) for _ in range(2)]
    foreign, own = re.findall(r"\[ARGS\]([^[<]*)", prompts[0])
    assert re.fullmatch("[A-Za-z0-9]{9}", foreign) and own == "Abc123xyz"
    assert f"result 0{foreign}" in prompts[0] and prompts[0] == prompts[1]


def test_parallel_calls_take_turns_in_a_template_for_single_ones(parse):
    prompt = plain(parse("llama3", messages=history("first", "second")))
    assert re.findall(r"first|second|result \d", prompt) == [
        "first",
        "result 0",
        "first",
        "second",
        "result 1",
        "second",
    ]


@pytest.mark.parametrize("given", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize("read", ["reasoning", "reasoning_content", "thinking"])
def test_reasoning_reaches_the_template_under_any_name(parse, given, read):
    messages = [{"role": "assistant", "content": None, given: "Hm", "tool_calls": []}]
    template = "{{ messages[0]." + read + " + messages[0].content }} {{ 'tool_calls' in messages[0] }}"
    assert plain(parse(template, messages=messages, tools=None)) == "Hm False"


def test_a_template_without_tools_gets_them_as_text(parse):
    prompt = plain(parse(ALTERNATING, messages=[*history("a", "b"), {"role": "user", "content": "And?"}]))
    first, call, result, _, last = re.split(r"\[user\]|\[assistant\]", prompt)[1:]
    assert json.dumps(TOOLS[0]["function"], separators=(",", ":")) in first and first.endswith("\n\nHi")
    assert json.loads(call) == {"name": "count", "arguments": {"n": 1}}
    assert result.endswith("result 0") and last.endswith("result 1\n\nAnd?")


def test_the_choice_none_hides_the_tools_and_parses_no_calls(parse):
    parsed = parse("hermes", FORMATS["hermes"].calls, tool_choice="none")
    assert "count" not in parsed.prompt and (parsed.content, parsed.calls) == (FORMATS["hermes"].calls, [])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"tools": None, "tool_choice": "required"}, "there are no tools"),
        ({"tool_choice": "required", "tool_name": "other"}, "names 'other'"),
        ({"tools": TOOLS * 2}, "two tools are called 'count'"),
        ({"tools": [TOOLS[0], {"function": {"name": 'a">'}}]}, r"tools\[1\] needs a name"),
        ({"tools": [3]}, r"tools\[0\] needs a name"),
        ({"tools": [{"name": "f", "parameters": "none"}]}, "must be a JSON schema object, found string"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, "must be an array of objects"),
    ],
)
def test_mistakes_are_refused_by_name(parse, options, message):
    with pytest.raises(ValueError, match=message):
        parse("hermes", **options)
