"""One reply in each format, written out by hand, and small templates that make calls in those formats."""

from dataclasses import dataclass

SPECIAL_TOKENS = """<|im_start|> <|im_end|> <|end_header_id|> <|python_tag|> [TOOL_CALLS] [ARGS] [CALL_ID] [THINK]
<|tool_call> <tool_call|> <|tool_response> <|"|> <|channel> <channel|> <|start|> <|end|> <|message|> <|channel|>
<|constrain|> <|call|> <|return|> <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|>
<|tool_call_argument_begin|> <|tool_call_end|> ｜DSML｜ [/THINK]""".split()  # noqa: SIM905
ADDED_TOKENS = """<think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value> <seed:think>
</seed:think> <seed:tool_call> </seed:tool_call> <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜>
<｜tool▁call▁end｜> <｜tool▁sep｜>""".split()  # noqa: SIM905


def tool(name, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}


TOOLS = [tool("count", ["n"], n={"type": "integer"}, text={"type": "string"}), tool("wait")]
CALLS = [("count", {"n": 407, "text": "é 🦩"}), ("wait", {})]
JSON = '{"n": 407, "text": "é 🦩"}'


@dataclass
class Format:
    call: str  # How a template starts a call of NAME.
    calls: str  # CALLS as the model writes them, or the first if it makes only one.
    reasoning: tuple[str, str] = ("<think>\n", "\n</think>\n\n")
    content: tuple[str, str] | None = ("", "\n")  # None if no call may follow content.
    count: int = 2

    def template(self, opening=""):
        before, after = self.call.split("NAME")
        return (
            "{# " + "".join(self.reasoning) + " #}{{ tools | tojson if tools }}"
            "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}{% for call in m.tool_calls %}"
            "{% raw %}" + before + "{% endraw %}{{ call.function.name }}{% raw %}" + after + "{% endraw %}"
            "{{ call.id }}{% endfor %}{{ m.tool_call_id }}{% endfor %}<|im_start|>assistant" + opening
        )

    def reply(self):
        return "Hm, so.".join(self.reasoning) + ("Let me see.".join(self.content) if self.content else "") + self.calls


FORMATS = {
    "hermes": Format(
        '<tool_call>\n{"name": "NAME"',
        '<tool_call>\n{"name": "count", "arguments": ' + JSON + "}\n</tool_call>\n"
        '<tool_call>\n{"name": "wait", "arguments": {}}\n</tool_call>',
    ),
    "qwen-xml": Format(
        "<tool_call>\n<function=NAME>",
        "<tool_call>\n<function=count>\n<parameter=n>\n407\n</parameter>\n<parameter=text>\né 🦩\n</parameter>\n"
        "</function>\n</tool_call>\n<tool_call>\n<function=wait>\n</function>\n</tool_call>",
    ),
    "seed": Format(
        "<seed:tool_call>\n<function=NAME>",
        "<seed:tool_call>\n<function=count>\n<parameter=n>407</parameter>\n<parameter=text>é 🦩</parameter>\n"
        "</function>\n</seed:tool_call>\n<seed:tool_call>\n<function=wait>\n</function>\n</seed:tool_call>",
        reasoning=("<seed:think>", "</seed:think>"),
    ),
    "llama3": Format(
        '<|end_header_id|>\n\n{"name": "NAME", "parameters": ',
        '<|python_tag|>{"name": "count", "parameters": ' + JSON + "}",
        content=None,
        count=1,
    ),
    "functionary": Format("<function=NAME>{", f"<function=count>{JSON}</function><function=wait>{{}}</function>"),
    "mistral-list": Format(
        '[TOOL_CALLS][{"name": "NAME"',
        '[TOOL_CALLS] [{"name": "count", "arguments": ' + JSON + ', "id": "a1b2c3d4e"}, '
        '{"name": "wait", "arguments": {}}]',
    ),
    "mistral": Format(
        "[TOOL_CALLS]NAME[ARGS]",
        f"[TOOL_CALLS]count[ARGS]{JSON}[TOOL_CALLS]wait[CALL_ID]a1b2c3d4e[ARGS]{{}}",
        reasoning=("[THINK]", "[/THINK]"),
    ),
    "deepseek-r1": Format(
        "<｜tool▁sep｜>NAME\n```json",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>count\n```json\n{JSON}\n```<｜tool▁call▁end｜>\n"
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>wait\n```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek-v3.1": Format(
        "<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>count<｜tool▁sep｜>{JSON}<｜tool▁call▁end｜>"
        "<｜tool▁call▁begin｜>wait<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek-v3.2": Format(
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="NAME">',
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="count">\n'
        '<｜DSML｜parameter name="n" string="false">407</｜DSML｜parameter>\n'
        '<｜DSML｜parameter name="text" string="true">é 🦩</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
        '<｜DSML｜invoke name="wait">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    ),
    "gemma": Format(
        "<|tool_call>call:NAME{",
        '<|tool_call>call:count{n:407,text:<|"|>é 🦩<|"|>}<tool_call|><|tool_call>call:wait{}<tool_call|>',
        reasoning=("<|channel>thought\n", "\n<channel|>"),
    ),
    "glm": Format(
        "<tool_call>NAME\n<arg_key>",
        "<tool_call>count\n<arg_key>n</arg_key>\n<arg_value>407</arg_value>\n<arg_key>text</arg_key>\n"
        "<arg_value>é 🦩</arg_value>\n</tool_call>\n<tool_call>wait</tool_call>",
    ),
    "kimi": Format(
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.NAME:0",
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.count:0<|tool_call_argument_begin|>{JSON}"
        "<|tool_call_end|><|tool_call_begin|>functions.wait:1<|tool_call_argument_begin|>{}<|tool_call_end|>"
        "<|tool_calls_section_end|>",
    ),
    "harmony": Format(
        " to=functions.NAME<|channel|>",
        f"<|channel|>commentary to=functions.count <|constrain|>json<|message|>{JSON}",
        reasoning=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        content=("<|channel|>commentary<|message|>", "<|end|><|start|>assistant"),
        count=1,
    ),
    "plain JSON": Format("NAME", '{"name": "count", "arguments": ' + JSON + "}", content=None, count=1),
}
