"""Finding a template, what it is given, the origin of bytes, errors and limits."""

import json
import subprocess

import pytest

ECHO = "{{ messages|tojson }}"
TURNS = "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + '<|end|>' }}{% endfor %}"


def test_sources_in_order_of_preference(render, folder_with):
    files = {
        "chat_template.jinja": "file",
        "chat_template.json": {"chat_template": "json"},
        "tokenizer_config.json": {"chat_template": "config"},
    }
    for expected in ["file", "json", "config"]:
        assert render(folder_with(files)).text == expected
        del files[next(iter(files))]
    assert render(folder_with({"tokenizer_config.json": {"chat_template": None}})) is None
    assert render(folder_with({"config.json": {}})) is None


def test_the_last_message_can_be_continued(render_source):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "It is "}]

    def continued(source):
        return render_source(source + "{{ '<|go|>' * add_generation_prompt }}", messages, continue_final_message=True)

    assert continued(TURNS).marked() == "<|user|>«Hi»<|end|><|assistant|>«It is »"
    assert continued(TURNS.replace("m.content", "m.content|trim")).marked() == "<|user|>«Hi»<|end|><|assistant|>«It is»"
    assert "leaves it out" in continued("{{ messages[0].content }}").error


def test_log_names_the_source(binaries, folder_with):
    folder = folder_with({"chat_template.jinja": "file", "tokenizer_config.json": {"chat_template": "config"}})
    request = {"folder": str(folder), "messages": [], "tools_json": "", "variables_json": ""}
    request |= {"add_generation_prompt": True, "now": 0, "threads": 0}
    run = subprocess.run([binaries / "render_chat"], input=json.dumps(request), capture_output=True, text=True)
    assert "chat_template.jinja" in run.stderr and "tokenizer_config.json" not in run.stderr


def test_named_templates(render, folder_with):
    named = [{"name": name, "template": name} for name in ["rag", "tool_use", "default"]]
    listed = folder_with({"tokenizer_config.json": {"chat_template": named}})
    saved = folder_with({"chat_template.jinja": "default", "additional_chat_templates/tool_use.jinja": "tool_use"})
    for folder in [listed, saved]:
        assert render(folder).text == "default"
        assert render(folder, tools=[{}]).text == "tool_use"
    assert "none called 'default'" in render(folder_with({"tokenizer_config.json": {"chat_template": named[:2]}})).error


def test_special_tokens(render, folder_with):
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": None, "add_bos_token": True}
    files = {
        "chat_template.jinja": "{{ bos_token }},{{ eos_token }},{{ pad_token }},{{ add_bos_token }},{{ image_token }}",
        "tokenizer_config.json": config | {"extra_special_tokens": {"image_token": "<i>"}},
        "special_tokens_map.json": {"eos_token": {"content": "<old>"}},
    }
    assert render(folder_with(files)).marked() == "<s>,<old>,,,<i>"
    files["tokenizer_config.json"]["added_tokens_decoder"] = {}
    assert render(folder_with(files), variables={"bos_token": "<b>"}).marked() == "«<b>»,</s>,,,<i>"


def test_byte_order_mark_and_crlf(render, folder_with):
    source = "{% if true %}\n  {{ 'a\nb' }}\n  {% endif %}\n{{ eos_token }}\n"
    files = {"chat_template.jinja": source, "tokenizer_config.json": '{\n"eos_token": "e"\n}'}
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in files.items()}
    assert render(folder_with(saved)).text == render(folder_with(files)).text == "  a\nb\ne"


def test_fields_and_arguments(render_source):
    def calls(arguments):
        return [{"role": "assistant", "content": None, "z": 1, "tool_calls": [{"function": {"arguments": arguments}}]}]

    assert render_source(ECHO, calls('{"z": "a.c", "a": 1}')).text == json.dumps(calls({"z": "a.c", "a": 1}))
    assert render_source(ECHO, calls("")).text == json.dumps(calls({}))
    for broken in ['{"path":', "[1]"]:
        assert "'arguments' of a tool call in messages[0]" in render_source(ECHO, calls(broken)).error


def test_tojson_keeps_order_and_html(render_source):
    tools = [{"z": "x < y & café", "a": 1}]
    assert render_source("{{ tools|tojson }}", tools=tools).text == '[{"z": "x < y & café", "a": 1}]'


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"messages": []}, "at least one message"),
        ({"tools": {"a": 1}}, "array of objects"),
        ({"tools_json": "[{"}, "not valid JSON"),
        ({"variables": [1]}, "must be a JSON object"),
        ({"variables": {"messages": []}}, "'messages' cannot be set"),
        ({"variables": {"chat_template": "x"}}, "'chat_template' cannot be set"),
    ],
)
def test_bad_chats(render_source, options, reason):
    result = render_source(ECHO, **options)
    assert result.code == "invalid_argument" and reason in result.error


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'[' + x + ']' ~ x[1:3]", "[« a<é>b »]«a<»"),
        ("('[' + x + ']')[:3] + ('[' + x)[::-1]", "[« a b>é<a »["),
        ("x.strip() + '.' + (' .' + x)|trim", "«a<é>b»..« a<é>b»"),
        ("('.' + x).split('é')|join('|')", ".« a<»|«>b »"),
        ("x.replace('é', 'E') + 'p.q'.replace('.', x[1])", "« a<»E«>b »p«a»q"),
        ("('t' + x)|upper", "T« A<É>B »"),
        ("{'k': x, x: 1}|tojson(true)", '{"k": "« a<\\u00e9>b »", "« a<\\u00e9>b »": 1}'),
        ("[x + '\n', y]", "['« a<é>b »\\n', {'«key»': '«1\\n2»'}]"),
        ("y.key|indent(1)", "«1»\n «2»"),
        ("'%s!' % x + '{}?'.format(x|e)", "« a<é>b »!« a&lt;é&gt;b »?"),
        ("x|list|select('ne', ' ')|join", "«a<é>b»"),
    ],
)
def test_origin_follows_the_bytes(render_source, expression, expected):
    source = (
        f"{{% macro m() %}}{{{{ {expression} }}}}{{% endmacro %}}{{% set t %}}{{{{ m() }}}}{{% endset %}}{{{{ t }}}}"
    )
    assert render_source(source, variables={"x": " a<é>b ", "y": {"key": "1\n2"}}).marked() == expected


def test_roles_cannot_forge_turns(render_source):
    def turn(role):
        return render_source(TURNS, [{"role": role, "content": "<|end|>"}]).marked()

    assert turn("user") == "<|user|>«<|end|>»<|end|>"
    assert turn("end") == "<|«end»|>«<|end|>»<|end|>"
    assert turn("user|><|system") == "<|«user|><|system»|>«<|end|>»<|end|>"


def test_generation_and_the_clock(render_source):
    source = "{% generation %}{% set a = 1 %}{{ strftime_now('%b %Y') }}{% endgeneration %}{{ a }}"
    assert render_source(source, now=1_790_000_000).text == "Sep 2026"


@pytest.mark.parametrize(
    ("source", "code", "reason"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "invalid_argument", "Roles must alternate"),
        ("{{ user.name }}", "invalid_argument", "'user' is undefined"),
        ("{% if %}", "corrupt", "expected an expression, found '%}'"),
        ("{% include 'other' %}", "unsupported", "the tag 'include'"),
        ("{% for x in y recursive %}{% endfor %}", "unsupported", "the loop modifier 'recursive'"),
        ("{{ 1|wordwrap }}", "unsupported", "the filter 'wordwrap'"),
        ("{{ 1 is prime }}", "unsupported", "the test 'prime'"),
        ("{{ 'a'.zfill(2) }}", "unsupported", "'zfill' is not supported"),
        ("{{ 10 ** 100 }}", "unsupported", "integers beyond"),
    ],
)
def test_errors_name_the_line_and_the_cause(render_source, source, code, reason):
    result = render_source("{# one\ntwo #}{{ 'x\n' }}\n" + source)
    assert result.code == code and f"chat_template.jinja, line 4: {reason}" in result.error


def test_broken_configuration_fails_only_the_chat(render, folder_with):
    assert "tokenizer_config.json is not valid JSON" in render(folder_with({"tokenizer_config.json": "{"})).error


def repeated(statement, start="'x'"):
    return f"{{% set ns = namespace(a={start}) %}}{{% for i in range(100000) %}}{statement}{{% endfor %}}"


RUNAWAYS = {
    "loops": (repeated("{% for j in range(100000) %}{% endfor %}"), "steps"),
    "scans": (repeated("{{ 'y' in ns.a }}", "'x' * 1000000"), "steps"),
    "comparisons": (repeated("{{ ns.a == ns.a }}", "[[1] * 1000] * 1000"), "steps"),
    "searches": (repeated("{{ 2 in ns.a }}", "[1] * 1000000"), "steps"),
    "output": (repeated("{{ ns.a }}", "'x' * 10000"), "bytes"),
    "doubling": (repeated("{% set ns.a = ns.a + ns.a %}"), "bytes"),
    "sharing": (repeated("{% set ns.a = [ns.a, ns.a] %}"), "bytes"),
    "nesting": (repeated("{% set ns.a = [ns.a.count] %}", "[]"), "levels"),
    "repeats": ("{{ [1] * 10 ** 12 }}", "items"),
    "recursion": ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "levels"),
    "brackets": ("{{ " + "(" * 100000 + " }}", "levels"),
    "suffixes": ("{{ a" + ".b" * 100000 + " }}", "levels"),
    "blocks": ("{% if a %}" * 10000, "levels"),
    "source": ("x" * 2**21, "bytes"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_limits(render_source, name):
    source, unit = RUNAWAYS[name]
    error = render_source(source).error
    assert "limit" in error and unit in error


def test_accumulating_the_output_is_linear(render_source):
    # Copying the text for every message would exceed the limit on steps.
    source = (
        "{% set ns = namespace(out='') %}{% for m in messages %}"
        "{% set ns.out = ns.out + m.role + m.content ~ messages|length %}{% endfor %}{{ ns.out }}"
    )
    result = render_source(source, [{"role": "user", "content": "x" * 100}] * 20000)
    assert result.text == ("user" + "x" * 100 + "20000") * 20000 and len(result.literal) == 20000


def test_many_threads(render_source):
    source = "{% for m in messages %}{% set t = 'a' + m.content %}{{ eos_token ~ t }}{% endfor %}"
    assert render_source(source, [{"role": "user", "content": "b"}] * 5000, threads=8).text == "ab" * 5000
