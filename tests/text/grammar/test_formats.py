"""Regular expressions, choices, grammars, and formats that begin after a marker."""

import itertools
import json
import random
import re

import pytest


def random_regex(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "é", ".", "[ab]", "[^a]", r"\d", r"\W", r"[\d-]", r"\u00e9", "^", "$", ""])
    parts = [random_regex(rng, rng.randrange(depth)) for _ in range(rng.randrange(1, 4))]
    return f"(?:{rng.choice(['', '|']).join(parts)}){rng.choice(['', '', '*', '+', '?', '{2}', '{1,2}?', '{2,}'])}"


def test_regular_expressions_match_as_pythons_do(match):
    rng, compared = random.Random(0), 0
    texts = ["".join(letters) for size in range(4) for letters in itertools.product("abé1-", repeat=size)]
    for _ in range(100):
        regex = random_regex(rng, 3)
        whole = [text for text in texts if re.fullmatch(regex, text, re.ASCII)]
        if not whole:
            continue
        compared += 1
        assert match.passing({"kind": "regex", "source": regex}, texts) == whole, regex
        quoted = [f'"{text}"' for text in texts]
        found = match.schema({"type": "string", "pattern": regex}, quoted)["passed"]
        assert found == [bool(re.search(regex, text, re.ASCII)) for text in texts], regex
    assert compared > 70


@pytest.mark.parametrize(
    ("regex", "reason"),
    [
        (r"(a)\1", "backreference"),
        (r"a(?!b)", "lookahead"),
        (r"\ba", "word boundary"),
        (r"\p{L}", "Unicode property"),
        (r"(?i)a", "flag"),
        (r"[[:alpha:]]", "POSIX class"),
        (r"*a", "nothing to repeat"),
        (r"[b-a]", "out of order"),
        (r"[a", "ends too early"),
        (r"a^b", "matches no text"),
        ("(" * 1000, "nest"),
        (r"((a{1000}){1000}){1000}", "too complex"),
    ],
    ids=range(12),
)
def test_a_regular_expression_is_refused_with_its_reason(match, regex, reason):
    with pytest.raises(match.Refused, match=f"the regular expression: .*{reason}"):
        match({"kind": "regex", "source": regex})


def test_choices_are_literal(match):
    choices = ["a", "a.c", 'say "é"\n\\', "", "\x00\x7f1"]
    output_format = {"kind": "choice", "choices": choices}
    assert match.passing(output_format, [*choices, "abc", "a."]) == choices
    assert set(match(output_format, walks=100)["walks"]) == set(choices)


def test_grammar_as_an_editor_saves_it(match):
    source = '\ufeff# Sums, "in" [brackets]\r\nroot ::= term ("+" term)*\r\nterm ::= [0-9#]+ | "(" root ")"\r\n'
    assert match.passing({"kind": "ebnf", "source": source}, ["1+(2+#)", "1+", "(1"]) == ["1+(2+#)"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ('root ::= "a"\nb ::= missing', 'line 2.*"missing" is not defined'),
        ('start ::= "a"', '"root" is not defined'),
        ('root[temperature=0.5] ::= "a"', "rule options"),
        ("root ::= Token(99999)", "out of the vocabulary"),
        ("root ::= " + "(" * 100_000, "[Nn]est"),
    ],
    ids=range(5),
)
def test_a_grammar_is_refused_with_its_reason_and_no_path(match, source, reason):
    with pytest.raises(match.Refused, match=reason) as refusal:
        match({"kind": "ebnf", "source": source})
    assert ".cc" not in str(refusal.value)


def test_a_grammar_embeds_other_formats_and_special_tokens(match):
    call = match.tokenizer.token_to_id("<|call|>")
    source = f'root ::= text Token({call}) part_0 "<tool>" part_1\ntext ::= TagDispatch(excludes=("<|call|>",))'
    inner = {
        "kind": "ebnf",
        "source": 'root ::= text part_0\ntext ::= "x"',
        "parts": [{"kind": "regex", "source": "y+"}],
    }
    parts = [{"kind": "json_schema", "source": json.dumps({"items": {"type": "null"}})}, inner]
    texts = ["So <|final|> then<|call|>[null]<tool>xyy", "<|call|>[1]<tool>xy", "<|call|>[]<tool>zy", "So"]
    assert match.passing({"kind": "ebnf", "source": source, "parts": parts}, texts) == texts[:1]


@pytest.mark.parametrize("marker", ["</think>", "<|call|>x<|final|>", ">"])
def test_a_format_holds_after_its_marker(match, marker):
    good = [f"Well {{ </thin{marker}{{}}", f'{marker}\n\n{{"a": 1}}']
    bad = ["{}", f"{marker}x", f"{marker}", f"{marker}\n\n\n{{}}", f"{marker}x{marker}{{}}"]
    assert match.passing({"kind": "json", "after": marker}, good + bad) == good
