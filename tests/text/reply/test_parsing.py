"""Replies that go wrong or are easy to misread, most of them as other engines have met them."""

import json

import pytest
from text.reply.formats import CALLS, FORMATS, TOOLS, tool

WAIT = '<tool_call>\n{"name": "wait", "arguments": {}}\n</tool_call>'


def hermes(arguments):
    return f'<tool_call>\n{{"name": "count", "arguments": {arguments}}}\n</tool_call>'


def xml(value):
    return f"<tool_call>\n<function=f>\n<parameter=x>\n{value}\n</parameter>\n</function>\n</tool_call>"


@pytest.mark.parametrize(
    "opening, reply, reasoning, content",
    [
        ("", "\n<think>\nA\n\nB\n</think>\n\n    code\n", "A\n\nB", "    code\n"),
        ("", "<think>\n\n</think>\n\nHi", "", "Hi"),
        ("", "Use <think> and </think>.", "", "Use <think> and </think>."),
        ("", "<think>Is «</think>» the end?</think>No", "Is </think> the end?", "No"),
        ("", "<think>Still going", "Still going", ""),
        ("<think>\n", "A</think>B", "A", "B"),
        ("<think>\n", "<think>A</think>B</think>", "A", "B</think>"),
        ("<think>\n\n</think>\n\n", "<think>B", "", "<think>B"),
        ("", "<think>A<|im_start|></think>B<|im_start|>", "A", "B"),
    ],
)
@pytest.mark.parametrize("tools", [None, TOOLS])
def test_reasoning(parse, opening, reply, reasoning, content, tools):
    parsed = parse(FORMATS["hermes"].template(opening), reply, tools=tools, every_cut=True)
    assert (parsed.reasoning, parsed.content) == (reasoning, content)


def test_a_model_that_does_not_reason_keeps_the_tags(parse):
    assert parse("{{ messages[0].content }}", "<think>A</think>B").content == "<think>A</think>B"


def test_reasoning_tokens_are_counted_with_their_markers(parse):
    assert parse("hermes", "<think>abc</think>defgh").reasoning_tokens == 5


@pytest.mark.parametrize("begun, reasoning, content", [("So", "", " a</think> b"), ("<think>So", "a", " b")])
def test_a_continued_message_goes_on_as_it_began(parse, begun, reasoning, content):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": begun}]
    parsed = parse("hermes", " a</think> b", messages, continue_final_message=True)
    assert (parsed.reasoning.strip(), parsed.content) == (reasoning, content)


def test_a_call_in_reasoning_counts_only_if_the_reasoning_is_never_closed(parse):
    drafted = parse("hermes", f"<think>Say {WAIT} no.</think>Done", every_cut=True)
    assert (drafted.reasoning, drafted.content, drafted.calls) == (f"Say {WAIT} no.", "Done", [])
    unclosed = parse("hermes", f"<think>Now.\n{WAIT}", every_cut=True)
    assert (unclosed.reasoning, unclosed.content, unclosed.calls) == ("Now.", "", CALLS[1:])
    cut = parse("hermes", f"<think>Now.\n{WAIT}", was_cut=True)
    assert (cut.reasoning, cut.calls) == (f"Now.\n{WAIT}", [])


def test_stop_strings_end_only_content(parse):
    reply = "<think>een bl</think>gree" + hermes('{"text": "een bl"}') + "\nred green blue" + WAIT
    parsed = parse("hermes", reply, stop=["een bl"], every_cut=True)
    assert (parsed.reasoning, parsed.content) == ("een bl", "gree\nred gr")
    assert parsed.calls == [("count", {"text": "een bl"})]


@pytest.mark.parametrize("arguments", ['{ "a" : [1.50, -0e+3,{}] ,"b":"\\u00e9\\ud83e\\udda9\\/\\"}"\n}', "{}"])
def test_valid_arguments_pass_byte_for_byte(parse, arguments):
    assert parse("hermes", hermes(arguments), every_cut=True).arguments == [arguments]


@pytest.mark.parametrize(
    "written, meant",
    [
        ('{"a": "x\n\ty\x01"}', {"a": "x\n\ty\x01"}),
        ('{"a": "\\d+ \\ud83e \\uZ"}', {"a": "\\d+ \\ud83e \\uZ"}),
        ('{"a": [1, 2,], }', {"a": [1, 2]}),
        ("{'a': 'it\\'s \"x\"', b: True, 'c': None}", {"a": 'it\'s "x"', "b": True, "c": None}),
        ('{"a": 007, "b": NaN}', {"a": "007", "b": "NaN"}),
        ('{"a": "</tool_call></think>"}', {"a": "</tool_call></think>"}),
    ],
)
def test_slips_in_json_are_put_right(parse, written, meant):
    parsed = parse("hermes", hermes(written), every_cut=True)
    assert (parsed.calls, parsed.incomplete, parsed.content) == ([("count", meant)], [False], "")


def test_what_follows_a_break_in_arguments_is_content(parse):
    parsed = parse("hermes", hermes('{"a": "say "hello" now"}') + WAIT)
    assert parsed.calls == [("count", {"a": "say "}), CALLS[1]] and parsed.incomplete == [True, False]
    assert parsed.content.startswith('hello" now"')


def test_arguments_that_are_nested_too_deeply_break_off(parse):
    parsed = parse("hermes", hermes('{"a": ' + "[" * 5000))
    assert parsed.incomplete == [True] and (parsed.arguments[0] + parsed.content).count("[") == 5000


@pytest.mark.parametrize(
    "name, reply, calls",
    [
        ("hermes", '<tool_call>{"arguments": {"n": 1}, "name": "count"}</tool_call>', [("count", {"n": 1})]),
        ("hermes", '<tool_call>{"name":"wait"}</tool_call>', CALLS[1:]),
        ("hermes", '<tool_call>{"name": "wait", "parameters": {}', CALLS[1:]),
        ("hermes", '<tool_call>{"name": "invented", "arguments": {}}</tool_call>', [("invented", {})]),
        ("llama3", '\n{"type": "function", "name": "wait", "parameters": {}}', CALLS[1:]),
        ("plain JSON", '```json\n{\n  "name": "wait",\n  "arguments": {}\n}\n```', CALLS[1:]),
        ("qwen-xml", "<function=wait>\n</function>\n</tool_call>", CALLS[1:]),
        (
            "qwen-xml",
            "<tool_call>\n<function=count>\n<parameter=text>\né 🦩\n<parameter=n>\n407\n</function>\n</tool_call>",
            CALLS[:1],
        ),
        (
            "gemma",
            '<|tool_call>call:count{a b:[{c:<|"|>"\\,}<|"|>},-1.5,None]}<tool_call|><|tool_response>invented',
            [("count", {"a b": [{"c": '"\\,}'}, -1.5, None]})],
        ),
        ("harmony", " to=functions.wait<|channel|>commentary json<|message|>{}<|call|>invented", CALLS[1:]),
        ("harmony", "<|channel|>analysis to=functions.wait code<|message|>\n{}", CALLS[1:]),
        ("harmony", "<|channel|>commentary to=functions.wait<|channel|>commentary<|message|>{}", CALLS[1:]),
    ],
)
def test_variants_that_models_write(parse, name, reply, calls):
    parsed = parse(name, reply, every_cut=True)
    assert (parsed.calls, parsed.content) == (calls, "") and not any(parsed.incomplete)


@pytest.mark.parametrize(
    "name, reply",
    [
        ("hermes", f"It looks like «{WAIT}»"),
        ("hermes", "<tool_call>\nI would rather not.\n</tool_call>"),
        ("hermes", '<tool_call>{"arguments": {"n": 1}}</tool_call>'),
        ("hermes", '<tool_call>{"name": "count", "arguments": "n=1"}</tool_call>'),
        ("llama3", '{"name": "Ann", "parameters": {}}'),
        ("llama3", 'For example: {"name": "wait", "parameters": {}}'),
        ("llama3", "<|python_tag|>print(1)"),
        ("mistral", "«[TOOL_CALLS]wait[ARGS]{}»"),
        ("qwen-xml", "Write <function=name> first."),
        ("harmony", "No header at all."),
    ],
)
def test_what_is_no_call_is_content(parse, name, reply):
    parsed = parse(name, reply, every_cut=True)
    assert (parsed.content, parsed.calls) == (reply.replace("«", "").replace("»", ""), [])


def test_a_broken_header_does_not_spoil_the_next_message(parse):
    parsed = parse("harmony", "<|channel|>analysis Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi<|return|>")
    assert (parsed.reasoning, parsed.content) == ("Hm.", "Hi")


STRING, NULL = {"type": "string"}, {"type": "null"}


@pytest.mark.parametrize(
    "schema, text, value",
    [
        *[(STRING, text, text) for text in ["\tfoo()\n", "007", "false", "", "\n\n", '{"a": 1}', '"q"', "&lt;"]],
        (STRING, "a\n</parameter>\nb\n<parameter=other>\n", "a\n</parameter>\nb\n<parameter=other>\n"),
        ({"type": "integer"}, " 12345678901234567890 ", 12345678901234567890),
        ({"type": "integer"}, "about 3", "about 3"),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '["</parameter>", None]', ["</parameter>", None]),
        ({"type": "array"}, "{}, {}", "{}, {}"),
        ({"anyOf": [STRING, NULL]}, "null", None),
        ({"anyOf": [STRING, NULL]}, "12", "12"),
        ({"type": ["string", "object"]}, '{"a": 1}', {"a": 1}),
        ({"type": ["string", "object"]}, "{a: 1}", "{a: 1}"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/code"}, "12", "12"),
        ({"$ref": "#/$defs/loop"}, "12", 12),
        ({}, "[1]", [1]),
    ],
)
def test_parameters_are_typed_by_the_schema(parse, schema, text, value):
    offered = tool("f", x=schema)
    offered["function"]["parameters"]["$defs"] = {"code": STRING, "loop": {"$ref": "#/$defs/loop"}}
    parsed = parse("qwen-xml", xml(text), tools=[offered], every_cut=True)
    assert json.dumps(parsed.calls) == json.dumps([("f", {"x": value})]) and parsed.incomplete == [False]


@pytest.mark.parametrize("schema, start", [({"anyOf": [STRING, NULL]}, ""), ({"type": "array"}, '["')])
def test_long_parameters_of_other_types_stream_too(parse, schema, start):
    reply = xml(start + "x" * 200).split("\n</parameter>")[0]
    assert parse("qwen-xml", reply, tools=[tool("f", x=schema)]).before_end[-1][1].endswith("x" * 200)
