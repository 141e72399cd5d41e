"""What holds in every format. Each reply is also parsed whole and in other cuts, which must agree."""

import random
import re

import pytest
from text.reply.formats import ADDED_TOKENS, CALLS, FORMATS, SPECIAL_TOKENS

every_format = pytest.mark.parametrize("name", FORMATS)
UNIT = re.compile("|".join(map(re.escape, sorted(SPECIAL_TOKENS + ADDED_TOKENS, key=len, reverse=True))) + "|.", re.S)


@every_format
@pytest.mark.parametrize("has_tokens", [True, False])
def test_reasoning_content_and_calls_are_the_same_for_every_cut(parse, name, has_tokens):
    form = FORMATS[name]
    parsed = parse(name, form.reply(), has_tokens=has_tokens, every_cut=has_tokens)
    assert parsed.format == name
    assert (parsed.reasoning, parsed.content) == ("Hm, so.", "Let me see." if form.content else "")
    assert parsed.calls == CALLS[: form.count]
    assert not any(parsed.incomplete) and len(set(parsed.ids)) == form.count


@every_format
def test_plain_text_is_content_as_it_is(parse, name):
    text = ' Good morning: a < b, [1], {"name": "Ann"}\n\n```json\n{}\n``` <tool '
    parsed = parse(name, "<|channel|>final<|message|>" * (name == "harmony") + text)
    assert (parsed.content, parsed.reasoning, parsed.calls) == (text, "", [])


@every_format
def test_a_long_argument_streams(parse, name):
    start = FORMATS[name].calls.split("é")[0]
    kind, text, *_ = parse(name, start + "x" * 2000, was_cut=True).before_end[-1]
    assert kind == "arguments" and text.endswith("x" * 2000)


@every_format
def test_markers_in_ordinary_tokens_are_text_inside_an_argument(parse, name):
    text = " ".join(token for token in SPECIAL_TOKENS + ADDED_TOKENS if '"' not in token) + " </parameter> </function>"
    text += "</tool_call></seed:tool_call>"
    text += '<|"|></｜DSML｜parameter></｜DSML｜invoke>' if name in ("gemma", "deepseek-v3.2") else ""
    parsed = parse(name, FORMATS[name].calls.replace("é 🦩", f"«{text}»"))
    assert parsed.calls[0] == ("count", {"n": 407, "text": text}) and parsed.content == ""


@every_format
def test_without_parallel_calls_the_reply_ends_with_the_first(parse, name):
    parsed = parse(name, FORMATS[name].calls + " More.", parallel=False)
    assert (parsed.calls, parsed.content) == (CALLS[:1], "") and parsed.unused_tokens > 0


@every_format
def test_a_reply_that_is_cut_off_anywhere_loses_no_text(parse, name):
    units = UNIT.findall(FORMATS[name].reply())
    for length in range(len(units)):
        reply = "".join(units[:length])
        parsed = parse(name, reply, was_cut=True)
        kept = parsed.reasoning + parsed.content + str(parsed.calls)
        assert all(word in kept for word in ["Hm,", "so.", "Let", "see.", "count", "40", "é", "🦩"] if word in reply)
        if parsed.calls and not parsed.incomplete[0]:
            assert parsed.calls[0] == CALLS[0]


@every_format
def test_damaged_replies_give_valid_calls_and_lose_no_text(parse, name):
    rng = random.Random(name)
    whole = UNIT.findall(FORMATS[name].reply())
    noise = [*"{}[]\",:\\\n <'", "\\u", "\\ud83d", "\x01", "NaN", "1e", *set(whole)]
    for _ in range(60):
        units = list(whole)
        for _ in range(rng.randint(1, 4)):
            at, source = rng.randrange(len(units)), rng.randrange(len(whole))
            units[at : at + rng.choice([0, 1, 6])] = rng.choice([[], [rng.choice(sorted(noise))], whole[source:][:20]])
        reply = "".join(units)
        parsed = parse(name, reply, was_cut=rng.random() < 0.3, stop=rng.choice([[], [], ["e s", "\n<"]]))
        kept = parsed.reasoning + parsed.content + str(parsed.calls) + str(parsed.arguments)
        # The headers of gpt-oss hold free text.
        assert "🦩" not in reply or "🦩" in kept or parsed.unused_tokens or name == "harmony", reply
