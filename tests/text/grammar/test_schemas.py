"""Holds the masks of JSON Schemas against the jsonschema package."""

import json
import random
import re
from decimal import Decimal

import pytest
from jsonschema.validators import validator_for

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
TREE = {
    "type": "object",
    "properties": {"children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["children"],
}


def is_valid(schema, text):
    exact = json.loads(json.dumps(schema), parse_float=Decimal)
    validator = validator_for(exact)
    return validator(exact, format_checker=validator.FORMAT_CHECKER).is_valid(json.loads(text, parse_float=Decimal))


def assert_walks_are_valid(match, schema, count):
    texts = [text for text in match.schema(schema, walks=count)["walks"] if text is not None]
    assert [text for text in texts if not is_valid(schema, text)] == [], schema
    return texts


def tagged(tag, **more):
    return {"type": "object", "properties": {"kind": {"const": tag}, **more}, "required": ["kind", *more]}


# Each has values in its own key order, some valid and some not.
CASES = [
    ({"type": ["boolean", "null"]}, [True, None, 0, "true"]),
    ({"enum": [1, 'a\n"é', None, [1, {"a": 2}]]}, [1, 'a\n"é', None, [1, {"a": 2}], [1, {"a": 3}], [1], "a"]),
    ({"type": "string", "enum": ["a", "bb", 3, "Cc"], "minLength": 2, "pattern": "^[a-z]"}, ["a", "bb", 3, "Cc"]),
    ({"type": "string", "minLength": 2, "maxLength": 3}, ["a", "a\n", "中文🦩", "abcd", 'a"\\', "\n\n\n\n"]),
    ({"type": "string", "maxLength": 300}, ["x" * 300, "x" * 301, "line\n" * 30, "é\n" * 150 + "x", ""]),
    ({"type": "string", "minLength": 2}, ["a", "ab", "\t", "a\tb" * 9]),
    ({"type": "string", "pattern": "[b-z]."}, ["abcde", 'b"', "b\n", "ab"]),
    ({"type": "string", "pattern": "^a+$|x$", "minLength": 2, "maxLength": 4}, ["a", "aa", "aaaaa", "..x", "x."]),
    ({"type": "string", "format": "date"}, ["2024-02-29", "2023-02-29", "1900-02-29", "2000-02-29", "2024-04-31"]),
    ({"type": "string", "format": "ipv4"}, ["10.0.0.255", "10.0.0.256", "1.2.3"]),
    ({"type": "string", "format": "ipv6"}, ["::", "::1", "1:2:3:4:5:6:7:8", "1::2::3", "1:2:3:4::5:6:7:8"]),
    ({"type": "string", "format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000", "123"]),
    ({"type": "integer", "format": "int32", "multipleOf": 7, "maximum": 50}, [0, -14, 49, 56, 8]),
    ({"type": "number", "multipleOf": 0.25, "exclusiveMinimum": 0}, [0, 0.25, 1.5, 3, 0.3, -0.5]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1], [1, 2], [1, 2, 3], [1] * 4, [1, "a"]]),
    ({"type": "array", "items": INTEGER, "minItems": 1, "maxItems": 200}, [[], [1], [1] * 200, [1] * 201]),
    ({"prefixItems": [STRING, INTEGER], "items": False}, [[], ["a"], ["a", 1], [1], ["a", 1, 2]]),
    (
        {"$schema": "http://json-schema.org/draft-04/schema#", "items": [STRING], "additionalItems": INTEGER},
        [["a", 1, 2], ["a", "b"]],
    ),
    (
        {"properties": {"a": INTEGER, "ab": STRING}, "required": ["ab", "z"]},
        [{"ab": "", "z": 1}, {"a": 1, "ab": "", "z": [], "abc": 1}, {"ab": "", "z": 1, "a": "x"}, {"ab": ""}],
    ),
    ({"properties": {"a": INTEGER, "b": False}, "additionalProperties": False}, [{}, {"a": 1}, {"b": 1}, {"c": 1}]),
    (
        {
            "properties": {"ab": {}},
            "patternProperties": {"^a": INTEGER, "b$": {"minimum": 3}},
            "additionalProperties": STRING,
        },
        [{"ab": 3, "a": 1, "c": ""}, {"ab": 1}, {"axb": 2}, {"axb": 4}, {"c": 1}],
    ),
    ({"type": "object", "propertyNames": {"maxLength": 2}, "minProperties": 1}, [{}, {"ab": 1}, {"abc": 1}]),
    ({"properties": {"a": {}, "b": {}}, "maxProperties": 2}, [{"a": 1, "c": 1}, {"a": 1, "b": 1, "c": 1}]),
    ({"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}}, [{"a": 1}, {"a": 1, "b": 1}, {"b": 1}]),
    ({"allOf": [{"properties": {"a": INTEGER}}, {"properties": {"a": {"minimum": 3}}}]}, [{"a": 3}, {"a": 2}]),
    ({"type": "string", "anyOf": [{"maxLength": 1}, {"pattern": "^x"}]}, ["a", "xyz", "abc", 1]),
    ({"oneOf": [tagged("a", n=INTEGER), tagged("b")]}, [{"kind": "a", "n": 1}, {"kind": "b"}, {"kind": "a"}]),
    ({"$defs": {"a b/c": INTEGER}, "$ref": "#/$defs/a%20b~1c", "minimum": 2}, [1, 2, "x"]),
    ({"$defs": {"n": {"$anchor": "n", "type": "null"}}, "items": {"$ref": "#n"}}, [[None], [1]]),
    (TREE, [{"children": [{"children": []}]}, {"children": [{}]}]),
    ({"anyOf": [{"not": {}}, {"type": "null"}]}, [None, 1]),
]


@pytest.mark.parametrize(("schema", "values"), CASES)
def test_keyword(match, schema, values):
    layouts = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": "\t"}]
    texts = [json.dumps(value, ensure_ascii=False, **layout) for value in values for layout in layouts]
    expected = {text: is_valid(schema, text) for text in texts}
    assert set(expected.values()) == {True, False}
    assert dict(zip(texts, match.schema(schema, texts)["passed"], strict=True)) == expected
    assert assert_walks_are_valid(match, schema, 10)


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("date-time", "2024-02-29T23:59:59.25+01:00", "2024-02-29 23:59:59Z"),
        ("time", "08:30:00Z", "24:00:00Z"),
        ("duration", "P1Y2M3DT4H5M", "P1YT"),
        ("email", "a.b+c@mail.example.com", "a..b@example.com"),
        ("hostname", "a-b.example.com", "-a.example.com"),
        ("uri", "https://user@example.com:80/a%20b?c=d#e", "example.com/a"),
        ("uri-reference", "../a?b", "a b"),
        ("json-pointer", "/a~1b/0", "/a~2"),
    ],
)
def test_format(match, name, valid, invalid):
    schema = {"type": "string", "format": name, "maxLength": 8192}
    assert match.schema(schema, map(json.dumps, [valid, invalid]))["passed"] == [True, False]


def test_bounds_are_exact(match):
    rng = random.Random(0)
    points = [0, 1, -1, 9, 10, 99, 100, -100, 105, 0.5, -0.5, 0.05, 9.99, -10.25, 1234.5]
    texts = [str(value + step) for value in map(Decimal, map(str, points)) for step in (0, 1, -1, Decimal("0.001"))]
    for _ in range(40):
        low, high = sorted(rng.sample(points, 2))
        schema = {"type": rng.choice(["integer", "number"]), rng.choice(["minimum", "exclusiveMinimum"]): low}
        schema[rng.choice(["maximum", "exclusiveMaximum"])] = high + 2
        sample = texts + (["-0.0", "1.000"] if schema["type"] == "number" else [])
        assert match.schema(schema, sample)["passed"] == [is_valid(schema, text) for text in sample], schema


def random_schema(rng, depth):
    def child():
        return random_schema(rng, depth - 1)

    def names():
        return rng.sample(["a", "b", "ab", ""], rng.randrange(1, 3))

    makers = {
        "type": lambda: rng.sample(["null", "boolean", "integer", "number", "string", "array", "object"], 3),
        "enum": lambda: rng.sample([None, 1, 2.5, "a", "bb", [], [1], {"a": 1}], 4),
        "pattern": lambda: rng.choice(["^a", "b$", "^[a-c]{1,2}$"]),
        "required": names,
        "multipleOf": lambda: rng.choice([2, 0.5]),
        **dict.fromkeys(["minimum", "exclusiveMaximum"], lambda: rng.randrange(-3, 4)),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems", "maxProperties"], lambda: rng.randrange(3)),
    }
    if depth > 0:
        makers |= dict.fromkeys(["items", "additionalProperties", "propertyNames"], child)
        makers |= dict.fromkeys(["anyOf", "allOf", "oneOf", "prefixItems"], lambda: [child(), child()])
        makers |= dict.fromkeys(["properties", "patternProperties"], lambda: {name: child() for name in names()})
    return {name: makers[name]() for name in rng.sample(sorted(makers), rng.randrange(1, 5))}


def test_random_schemas_give_only_valid_values(match):
    rng, walked = random.Random(0), 0
    for _ in range(150):
        try:
            walked += len(assert_walks_are_valid(match, random_schema(rng, 2), 6))
        except match.Refused as refusal:
            assert re.search("oneOf|no value", str(refusal))
    assert walked > 400


def test_white_space_and_digits_cannot_run_away(match):
    texts = ['{"n": 1}', '{\n  "n": 1\n}', '{\n\n"n": 1}', '{"n":  1}', '{"n": 1}\n', ' {"n": 1}']
    texts += ['{"n": 1\n' + " " * 41 + "}", '{"n": 1' + "0" * 20 + "}", '{"n": 0.' + "3" * 21 + "}"]
    assert match.passing({"kind": "json"}, texts) == texts[:2]


def test_strings_hold_no_control_characters_half_pairs_or_special_tokens(match):
    texts = [r'"\u00e9\ud83e\udda9\/"', '"<tool>"', '"a\tb"', r'"\ud83e"', r'"\x41"', '"<|call|>"', '"<|end|>"']
    for schema in (STRING, {"type": "string", "maxLength": 50}):
        assert match.schema(schema, texts)["passed"] == [True] * 2 + [False] * 5


def test_a_named_property_cannot_come_back_as_an_extra_one(match):
    texts = ['{"b": "x"}', '{"a": "x"}', r'{"\u0061": "x"}', '{"a": 1, "a": "x"}']
    assert match.schema({"properties": {"a": INTEGER}}, texts)["passed"] == [True, False, False, False]


@pytest.mark.parametrize(
    "unenforceable",
    [
        {"uniqueItems": True},
        {"not": STRING},
        {"if": STRING, "then": {"minLength": 1}},
        {"contains": STRING},
        {"unevaluatedProperties": False},
        {"$dynamicRef": "#a"},
        {"$ref": "other.json#/a"},
        {"oneOf": [INTEGER, {"type": "number"}]},
        {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"minProperties": 2},
        {"pattern": "(?=a)"},
        {"format": "regex"},
        {"multipleOf": 1.23456789},
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(match, unenforceable):
    with pytest.raises(match.Unsupported, match=re.escape(f'"{next(iter(unenforceable))}" at #/properties/x')):
        match.schema({"properties": {"x": unenforceable}})


def test_keywords_may_be_property_names_and_data(match):
    schema = {"properties": {"not": {"const": {"$ref": "#/none"}}}, "default": {"contains": 1}}
    assert match.schema(schema, ['{"not": {"$ref": "#/none"}}'])["passed"] == [True]


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ([], "must be an object"),
        ({"$ref": "#/$defs/none"}, r"\$ref.*points to no schema"),
        ({"anyOf": [{"$ref": "#"}, STRING]}, "leads back to itself"),
        ({"type": "text"}, '"type" at #: it must be'),
        ({"minLength": -1}, '"minLength" at #: it must be'),
        ({"type": "string", "pattern": "(a"}, "\"pattern\" at #: a '\\(' has no"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no value"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "no value"),
        ({"type": "string", "pattern": "^[ab]*a[ab]{30}$"}, '"pattern" at #: .*too complex'),
        ({"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(40)]}, "too complex"),
    ],
)
def test_a_bad_schema_is_refused_with_its_reason(match, schema, reason):
    with pytest.raises(match.Refused, match=reason):
        match.schema(schema)


def in_key_order(value, schemas, root):
    """Sorts keys as `properties` and then `required` name them, in the schemas that the value satisfies."""
    flat, validator = [], validator_for(root)(root)
    for schema in (open_schemas := [each for each in schemas if isinstance(each, dict)]):
        flat.append(schema)
        if "$ref" in schema:
            open_schemas.append(validator._resolver.lookup(schema["$ref"]).contents)
        branches = [*schema.get("allOf", []), *schema.get("anyOf", []), *schema.get("oneOf", [])]
        open_schemas += [each for each in branches if validator.evolve(schema=each).is_valid(value)][:1]
    if isinstance(value, list):
        items = [schema.get("items") for schema in flat]
        return [
            in_key_order(item, [(each[index:] or [{}])[0] if isinstance(each, list) else each for each in items], root)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value

    def schemas_of(name):
        own = [schema.get("properties", {}).get(name, schema.get("additionalProperties")) for schema in flat]
        return own + [each for schema in flat for each in schema.get("patternProperties", {}).values()]

    order = [name for field in ("properties", "required") for schema in flat for name in schema.get(field, [])]
    return {name: in_key_order(value[name], schemas_of(name), root) for name in order + list(value) if name in value}


def test_published_schemas(match, public_data):
    paths = sorted((public_data / "json-schemas").glob("*.json"))
    assert paths
    wrong = []
    for path in paths:
        case = json.loads(path.read_text())
        schema, tests = case["schema"], case["tests"]
        texts = [json.dumps(in_key_order(test["data"], [schema], schema), ensure_ascii=False) for test in tests]
        for test, text, passed in zip(tests, texts, match.schema(schema, texts)["passed"], strict=True):
            if passed != test["valid"]:
                wrong.append((path.name, test["valid"], text))
        assert_walks_are_valid(match, schema, 2)
    assert wrong == []
