"""The server's own OpenAPI document: true to the routes and the fields, and a source of requests that break nothing."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from server.answers import conversations

SOURCES = Path(__file__).resolve().parents[2] / "src/server"
REQUESTS = {
    "/v1/completions": {"prompt": "a"},
    "/v1/chat/completions": {"messages": [{"role": "user", "content": "a"}]},
    "/v1/responses": {"input": "a"},
    "/v1/messages": {"messages": [{"role": "user", "content": "a"}], "max_tokens": 1},
    "/generate": {"inputs": "a"},
    "/detokenize": {"tokens": [1]},
}


@pytest.fixture(scope="module")
def document(scripted):
    return json.loads(scripted.request("GET", "/openapi.json").body)


def properties(document, schema):
    if "$ref" in schema:
        return properties(document, document["components"]["schemas"][schema["$ref"].split("/")[-1]])
    return set(schema.get("properties", [])).union(*(properties(document, part) for part in schema.get("allOf", [])))


def test_it_lists_every_route_with_its_methods(scripted, document):
    listed = scripted.post({}, "/nowhere", 404)["error"]["message"].split("the routes are ")[1].split(", ")
    assert set(listed) == set(document["paths"])
    for path, methods in document["paths"].items():
        assert set(scripted.request("PUT", path).headers["Allow"].lower().split(", ")) == set(methods), path


@pytest.mark.parametrize("path", REQUESTS)
def test_every_field_that_it_lists_is_read(scripted, document, path):
    def complaint(name):
        field = {name: [[{"of no": "type"}]]}
        return scripted.request(
            "POST", path, REQUESTS[path] | ({"parameters": field} if nested else field)
        ).body.decode()

    nested = path == "/generate"
    schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    names = properties(document, {"$ref": "/Parameters"} if nested else schema)
    assert names and "leave it out" in complaint("never_heard_of")
    assert [name for name in names if "leave it out" in complaint(name)] == []


def test_it_lists_every_control(document):
    source = (SOURCES / "controls.cpp").read_text() + (SOURCES / "output_format.cpp").read_text()
    read = re.findall(r'"(\w+)"', " ".join(re.findall(r"\bfields(?:\[[^]]*|\.any_of\([^)]*)", source)))
    text = json.dumps(document["components"]["schemas"])
    assert len(read) > 40 and [name for name in read if f'"{name}": ' not in text] == []


ODD = [None, True, 0, 1, 2, -1, 0.5, 2**31, 2**63 - 1, -(2**63), 1e-320, 1e39, "", "a", "{}", "\0", [], [1], [[]], {}]


def damaged(value, chooser):
    """With one part, at any depth, replaced by an odd value."""
    if not isinstance(value, dict | list) or not value or chooser.random() < 0.1:
        return chooser.choice(ODD)
    copy = value.copy()
    key = chooser.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = damaged(value[key], chooser)
    return copy


def test_requests_that_are_nearly_right_break_nothing(tiny_chat, document):
    """Those that schemathesis makes are mostly refused early."""
    chooser, statuses = random.Random(1), []
    controls = sorted(properties(document, {"$ref": "/Controls"}) - {"time_limit", "allotted_time_ms"})
    for _ in range(80):
        for path, request in [*conversations().items(), ("/generate_stream", None), ("/tokenize", None)]:
            control = {chooser.choice(controls): chooser.choice(ODD), "time_limit": 0.02}
            body = request or {"inputs": "é a", "parameters": {"max_new_tokens": 2, "details": True}}
            if chooser.random() < 0.5:
                body = damaged(body | ({"time_limit": 0.02} if request else {}), chooser)
            elif request:
                body = body | control | {"stream": chooser.random() < 0.5}
            else:
                body = body | {"parameters": body["parameters"] | control}
            statuses.append(tiny_chat.request("POST", path, body).status)
            assert statuses[-1] in (200, 400, 404, 422), (path, body)
    assert statuses.count(200) > 40 and "a request failed" not in tiny_chat.logged()
    tiny_chat.wait_for(waiting=0, running=0, kv_tokens_in_use=0)


def test_schemathesis_finds_no_server_error(tiny_text, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", tiny_text.url + "/openapi.json", "--checks", checks]
    command += ["--phases", "fuzzing", "--max-examples", "12", "--seed", "1", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    # TGI's routes answer a failure of the server with 424, but every route logs it.
    assert "a request failed" not in tiny_text.logged()
    tiny_text.wait_for(waiting=0, running=0, kv_tokens_in_use=0)
