"""The flags of structured output, on the default model."""

import json

import jsonschema

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 30}, "million_people": {"type": "integer", "maximum": 99}},
    "required": ["city", "million_people"],
    "additionalProperties": False,
}


def test_a_schema_file_as_windows_saves_it(bolide, tmp_path):
    path = tmp_path / "città.json"
    path.write_text(json.dumps(SCHEMA, indent=2), encoding="utf-8-sig", newline="\r\n")
    answer = json.loads(bolide("generate", "-p", "Describe Paris as JSON.", "--json-schema", path).stdout)
    jsonschema.validate(answer, SCHEMA)


def test_choices(bolide):
    question = "What is the capital of France?"
    assert bolide("generate", "-p", question, "--choice", "Rome", "--choice", "Paris").stdout == "Paris\n"


def test_a_bad_format_is_named(bolide):
    assert "backreference" in bolide.error("generate", "-p", "Hi", "--regex", r"(a)\1")
    assert "excludes" in bolide.error("generate", "-p", "Hi", "--regex", "a", "--json-object", status=2)
    assert "requires a format" in bolide.error("generate", "-p", "Hi", "--format-after", "a", status=2)
