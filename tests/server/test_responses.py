"""/v1/responses, through OpenAI's client."""

import openai
import pytest
from server.answers import AGENT_ANSWER, ARGUMENTS, CALL, CALLED, CONTENT, CUTS, END, REASONING, WEATHER

PATH = "/v1/responses"


def both_ways(server, **request):
    """The response, which the stream must end in and its deltas add up to."""
    responses = server.client().responses
    whole = responses.create(model="any", **request)
    with responses.stream(model="any", **request) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", "response." + whole.status)

    def essence(items):
        return [item.model_dump(exclude={"id"}, exclude_none=True, warnings=False) for item in items]

    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert essence(events[-1].response.output) == essence(done) == essence(whole.output)
    for index, item in enumerate(whole.output):
        deltas = [event.delta for event in events if event.type.endswith(".delta") and event.output_index == index]
        text = item.content[0].text if hasattr(item, "content") else getattr(item, "arguments", None) or item.input
        assert "".join(deltas) == text
    return whole


def test_an_answer_is_that_of_a_chat(smol):
    question = "What is the capital of France?"
    reply = both_ways(smol, input=question, instructions="Be brief.", temperature=0)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    chat = smol.client().chat.completions.create(model="any", messages=messages, temperature=0)
    assert (reply.status, reply.output_text) == ("completed", chat.choices[0].message.content)
    assert reply.usage.total_tokens == chat.usage.total_tokens
    count = smol.client().responses.input_tokens.count(model="any", input=question, instructions="Be brief.")
    assert count.input_tokens == reply.usage.input_tokens


def test_a_limit_leaves_it_incomplete(scripted):
    reply = both_ways(scripted, input="abc", max_output_tokens=2)
    assert (reply.output_text, reply.incomplete_details.reason) == ("ab", "max_output_tokens")
    assert reply.output[0].status == "incomplete"


@pytest.mark.parametrize("cut", CUTS)
def test_reasoning_text_and_calls_are_items(scripted, cut):
    reasoning, message, *calls = both_ways(scripted, input=AGENT_ANSWER, extra_body=cut).output
    assert (reasoning.content[0].text, message.content[0].text) == (REASONING, CONTENT)
    assert [(call.name, call.arguments) for call in calls] == [("f", text) for text in ARGUMENTS]
    assert len({item.id for item in [reasoning, message, *calls]}) == 4


def test_a_call_that_was_cut_off_is_never_done(scripted):
    events = scripted.post({"input": CALL + "{}", "stream": True}, PATH)
    assert not any(event["type"].endswith(".done") for event in events)
    assert events[-1]["response"]["output"][0]["status"] == "incomplete"


def test_namespaces_custom_tools_and_hosted_tools(scripted):
    tools = [
        {"type": "namespace", "name": "mcp", "description": "", "tools": [{"type": "function"} | WEATHER]},
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
        },
        {"type": "web_search"},
    ]

    def call(**choice):
        answer = CALL + '{"input": "a\\nb"}' + CALLED + END
        reply = both_ways(scripted, input=answer, tools=tools, tool_choice=choice)
        assert [tool.type for tool in reply.tools] == ["namespace", "custom"]
        return reply.output[0]

    nested, custom = call(type="function", name="weather", namespace="mcp"), call(type="custom", name="patch")
    assert (nested.type, nested.namespace, nested.name) == ("function_call", "mcp", "weather")
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "patch", "a\nb")


def test_an_overflow_is_told_in_the_stream(tiny_chat):
    request = {"input": " a" * 3000}
    created, *_, failed = tiny_chat.post(request | {"stream": True}, PATH)
    assert (created["type"], failed["response"]["error"]["code"]) == ("response.created", "context_length_exceeded")
    with pytest.raises(openai.BadRequestError, match="maximum context length is 2048"):
        tiny_chat.client().responses.create(model="any", **request)


def test_a_failure_ends_the_stream(scripted):
    last = scripted.post({"input": "<not finite>", "stream": True}, PATH)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "server_error")


def test_what_an_agent_sends_is_accepted(scripted):
    request = {"input": "a", "store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"}
    request |= {"reasoning": {"effort": "high", "summary": "auto"}, "parallel_tool_calls": False, "tool_choice": "auto"}
    assert scripted.post(request | {"text": {"verbosity": "medium"}}, PATH)["parallel_tool_calls"] is False


@pytest.mark.parametrize(
    "change, field",
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input[0].content[0].type"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"tools": [{"type": "function", "name": "f"}] * 2}, "tools[1].name"),
    ],
)
def test_a_mistake_is_named(scripted, change, field):
    assert scripted.post({"input": "a"} | change, PATH, 400)["error"]["param"] == field
