"""The server's own OpenAPI document: true to the routes and the fields, and a source of requests that break nothing."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_schemathesis_finds_no_server_error(tiny_text, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", tiny_text.url + "/openapi.json", "--checks", checks]
    command += ["--phases", "fuzzing", "--max-examples", "12", "--seed", "1", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    # TGI's routes answer a failure of the server with 424, but every route logs it.
    assert "a request failed" not in tiny_text.logged()
    tiny_text.wait_for(waiting=0, running=0, kv_tokens_in_use=0)
