"""The grammars of tool_choice: what they allow is parsed to calls that fit the tools' schemas."""

import jsonschema
import pytest
from text.reply.formats import CALLS, FORMATS, TOOLS, tool

every_format = pytest.mark.parametrize("name", FORMATS)
REQUIRED = {"tool_choice": "required", "checks_grammar": True}
BOOKING = tool(
    "book",
    ["city", "nights", "room"],
    note={"anyOf": [{"type": "string"}, {"type": "null"}]},
    city={"type": "string", "description": "Any."},
    nights={"type": "integer", "minimum": 1, "maximum": 9},
    room={"$ref": "#/$defs/room"},
    code={"type": "string", "pattern": "^[0-9]{3}$"},
    guests={"type": "array", "items": {"$ref": "#/$defs/guest"}, "maxItems": 2},
    backup={"$ref": "#/properties/nights"},
)
BOOKING["function"]["parameters"] |= {
    "additionalProperties": False,
    "$defs": {
        "room": {"type": "string", "enum": ["1", "a suite"]},
        "guest": {"type": "object", "properties": {"adult": {"type": "boolean"}}, "additionalProperties": False},
    },
}
CLOSERS = ['"', "}", "]", "\n</parameter>", "</parameter>", "</｜DSML｜parameter>", '<|"|>', "</arg_value>", "1"]


def reasoning_of(name):
    return "Hm.".join(FORMATS[name].reasoning)


def calls_of(name):
    # The grammar has one layout, and GLM's is the newer.
    return FORMATS[name].calls.replace("\n", "") if name == "glm" else FORMATS[name].calls


@every_format
@pytest.mark.parametrize("has_tokens", [True, False])
def test_a_required_call_may_follow_reasoning_but_not_content(parse, name, has_tokens):
    def is_allowed(reply, **options):
        return parse(name, reply, has_tokens=has_tokens, **REQUIRED | options).is_allowed

    calls = calls_of(name)
    assert is_allowed(calls) and is_allowed(reasoning_of(name) + calls)
    assert not is_allowed(reasoning_of(name)) and not is_allowed("Well. " + calls)
    assert not is_allowed(calls.replace("407", "4.5")) and not is_allowed(calls.replace("count", "other"))
    assert not is_allowed(calls, tool_name="wait")
    assert is_allowed(calls, parallel=False) == (FORMATS[name].count == 1)


@every_format
def test_whatever_the_grammar_allows_is_a_valid_call(parse, name):
    tools = [BOOKING, {"type": "function", "function": {"name": "wait", "parameters": {"additionalProperties": False}}}]
    schemas = {offered["function"]["name"]: offered["function"]["parameters"] for offered in tools}
    hints = [*CLOSERS, FORMATS[name].reasoning[1]]
    for seed in range(6):
        named = "book" * (seed > 2)
        parsed = parse(name, tools=tools, tool_name=named, seed=seed, hints=hints, **REQUIRED)
        assert parsed.calls and not any(parsed.incomplete) and parsed.content == "", parsed.reply
        assert not named or [called for called, _ in parsed.calls] == [named]
        for called, arguments in parsed.calls:
            jsonschema.validate(arguments, schemas[called])


def test_reasoning_that_the_prompt_opened_must_be_closed_first(parse):
    template, calls = FORMATS["hermes"].template("<think>\n"), FORMATS["hermes"].calls
    assert parse(template, "Hm.\n</think>\n\n" + calls, **REQUIRED).is_allowed
    assert not parse(template, calls, **REQUIRED).is_allowed


@every_format
@pytest.mark.parametrize("tools", [None, TOOLS])
def test_the_callers_format_holds_for_content_only(parse, name, tools):
    options = {"regex": "[0-9]+", "tools": tools, "checks_grammar": True}
    start = reasoning_of(name) + "<|channel|>final<|message|>" * (name == "harmony")
    parsed = parse(name, start + "42", **options)
    assert (parsed.is_allowed, parsed.reasoning, parsed.content) == (True, "Hm.", "42")
    assert not parse(name, start + "x", **options).is_allowed
    assert parse(name, reasoning_of(name) + calls_of(name), **options).is_allowed == bool(tools)


def test_only_a_model_without_a_format_has_a_grammar_when_it_may_choose(parse):
    assert parse("hermes", "Hello", checks_grammar=True).is_allowed is None
    assert parse("plain JSON", "Hello {}", checks_grammar=True).is_allowed
    assert not parse("plain JSON", '{"name": "other"}', checks_grammar=True).is_allowed
    parsed = parse("plain JSON", FORMATS["plain JSON"].calls, checks_grammar=True)
    assert parsed.is_allowed and parsed.calls == CALLS[:1]


def test_a_schema_that_tags_cannot_express_is_refused(parse):
    offered = tool("f")
    offered["function"]["parameters"]["oneOf"] = [{"required": ["a"]}]
    with pytest.raises(ValueError, match="'oneOf' at the top of the parameters of 'f'"):
        parse("qwen-xml", tools=[offered], **REQUIRED)


def test_a_reference_to_a_schema_that_is_no_object_is_refused(parse):
    offered = {"type": "function", "function": {"name": "f", "parameters": {"$ref": "#/$defs/a", "$defs": {"a": True}}}}
    with pytest.raises(ValueError, match="ref' at the top of the parameters of 'f'"):
        parse("qwen-xml", tools=[offered], **REQUIRED)


@pytest.mark.parametrize(
    ("more", "is_allowed"), [({}, False), ({"additionalProperties": True}, True), ({"required": ["b"]}, True)]
)
def test_a_call_has_only_the_parameters_that_its_tool_lists(parse, more, is_allowed):
    offered = tool("f", a={"type": "integer"})
    offered["function"]["parameters"] |= more
    reply = '{"name": "f", "arguments": {"a": 1, "b": 2}}'
    assert parse("plain JSON", reply, tools=[offered], **REQUIRED).is_allowed == is_allowed


def test_a_schema_that_cannot_be_enforced_fails_only_a_required_call(parse):
    tools = [tool("tag", tags={"type": "array", "uniqueItems": True}), *TOOLS]
    for call, is_allowed in {'"tag", "arguments": {"tags": [1]}': True, '"count", "arguments": {}': False}.items():
        assert parse("plain JSON", f'{{"name": {call}}}', tools=tools, checks_grammar=True).is_allowed == is_allowed
    with pytest.raises(ValueError, match="uniqueItems"):
        parse("plain JSON", tools=tools, **REQUIRED)
