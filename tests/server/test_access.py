"""Keys, the partition of the prefix cache, and pages of other origins."""

import json

import pytest
from server.harness import Server, read_reply, write_config

SHORT = {"prompt": "abc", "max_tokens": 4}
PROBES = {"/", "/health", "/ping", "/live", "/ready"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def guarded(binaries):
    flags = [
        "--api-key",
        "first",
        "--api-key",
        "Second\n",
        "--cors-allow-origin",
        "https://a.example,https://b.example",
    ]
    with Server(binaries / "bolide_scripted", 100, *flags) as server:
        yield server


def test_a_key_guards_all_but_the_probes(guarded):
    message = json.loads(guarded.request("GET", "/nothing", headers=bearer("first")).body)["error"]["message"]
    paths = message.split("the routes are ")[1].split(", ")
    assert {"/metrics", "/v1/models", "/v1/completions"} | PROBES <= set(paths)
    for path in [*paths, "/nothing"]:
        assert guarded.request("GET", path).status == (200 if path in PROBES else 401), path
        reply = guarded.request("POST", path, SHORT)
        assert reply.status == (403 if "lora" in path else 401), path
    assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert guarded.health() == {"status": "ok"}
    assert "running" in json.loads(guarded.request("GET", "/health", headers=bearer("first")).body)


@pytest.mark.parametrize(
    "headers, status",
    [
        (bearer("first"), 200),
        ({"authorization": "bearer  Second"}, 200),
        ({"X-Api-Key": "Second"}, 200),
        ({"X-Api-Key": "unused"} | bearer("first"), 200),
        (bearer("second"), 401),
        (bearer("firs"), 401),
        (bearer("firstly"), 401),
        (bearer(""), 401),
        ({"Authorization": "first"}, 401),
    ],
)
def test_keys(guarded, headers, status):
    assert guarded.request("POST", "/v1/completions", SHORT, headers).status == status


def test_a_body_without_a_key_is_not_waited_for(guarded):
    with guarded.connect(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n{") as connection:
        reply = read_reply(connection)
        assert (reply.status, reply.headers["Connection"]) == (401, "close")


def test_listed_origins_may_call(guarded):
    listed, other = {"Origin": "https://b.example"}, {"Origin": "https://b.example.net"}
    question = guarded.request("OPTIONS", "/v1/completions", headers=listed)
    assert question.status == 200 and "Authorization" in question.headers["Access-Control-Allow-Headers"]
    for headers, status in (bearer("first"), 200), ({}, 401):
        reply = guarded.request("POST", "/v1/completions", SHORT, listed | headers)
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, "https://b.example")
    for method in "OPTIONS", "POST":
        reply = guarded.request(method, "/v1/completions", SHORT, other | bearer("first"))
        assert reply.status == 403 and "Access-Control-Allow-Origin" not in reply.headers


def test_each_key_has_its_own_prefix_cache(binaries, tmp_path):
    flags = ["--random-weights", "--threads", 1, "--api-key", "one", "--api-key", "two"]
    with Server(binaries / "bolide", write_config(tmp_path), *flags) as server:

        def is_cached(key, **fields):
            reply = server.request("POST", "/v1/completions", {"prompt": [*range(500)]} | fields, bearer(key))
            return json.loads(reply.body)["usage"]["prompt_tokens_details"]["cached_tokens"] > 0

        assert [is_cached(key) for key in ("one", "one", "two", "two")] == [False, True, False, True]
        salted = [("one", "s"), ("one", "s"), ("two", "s"), ("two", "0 ")]
        assert [is_cached(key, cache_salt=salt) for key, salt in salted] == [False, True, False, False]
