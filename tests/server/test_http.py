"""The HTTP layer, its limits and its failures, on the scripted engine."""

import json
import resource
import signal
import socket
import subprocess
import time

import openai
import pytest
from server.harness import Server, events_of, raw_post, read_reply, read_to_end, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

SHORT = {"prompt": "abc", "max_tokens": 4}
ENDLESS = {"prompt": "abc", "max_tokens": 10**9}


def text_of(reply):
    return json.loads(reply.read())["choices"][0]["text"]


def test_one_connection_serves_streams_errors_and_whole_replies(scripted):
    with scripted.connect() as connection:
        for _ in range(3):
            connection.sendall(raw_post(SHORT | {"stream": True}))
            assert events_of(read_reply(connection).read())[-1] == "[DONE]"
            connection.sendall(raw_post({}))
            assert b"'prompt' is required" in read_reply(connection).read()
            connection.sendall(raw_post(SHORT))
            assert text_of(read_reply(connection)) == "abca"


def test_pipelined_requests_are_answered_in_order(scripted):
    first, second = raw_post({"prompt": "1", "max_tokens": 500}), raw_post(SHORT, headers="Connection: close\r\n")
    with scripted.connect(first + second[:10]) as connection:
        time.sleep(0.01)
        connection.sendall(second[10:])
        replies = read_to_end(connection)
    assert replies.index(b"1" * 500) < replies.index(b"abca")


def test_a_request_may_arrive_a_byte_at_a_time(scripted):
    with scripted.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in raw_post(SHORT):
            connection.sendall(bytes([byte]))
            time.sleep(0.0005)
        assert text_of(read_reply(connection)) == "abca"


def test_a_chunked_body_with_a_byte_order_mark(scripted):
    chunks = [b"\xef\xbb\xbf", b'{"prompt":\r\n', b'"abc", "max_tokens": 4.0}']
    body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    with scripted.connect(
        b"POST /v1/completions?a=b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + body
    ) as connection:
        assert text_of(read_reply(connection)) == "abca"


def test_expect_continue(scripted):
    head, body = raw_post(SHORT, headers="Expect: 100-continue\r\n").split(b"\r\n\r\n")
    with scripted.connect(head + b"\r\n\r\n") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert text_of(read_reply(connection)) == "abca"


def test_an_http_1_0_stream_is_not_chunked(scripted):
    with scripted.connect(raw_post(SHORT | {"stream": True}, version="1.0")) as connection:
        assert len(events_of(read_to_end(connection).split(b"\r\n\r\n")[1])) == 5


def test_head_has_no_body(scripted):
    with scripted.connect(b"HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n") as connection:
        reply = read_to_end(connection)
    assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"\r\n\r\n")


def test_unknown_routes_and_methods(scripted):
    assert "/v1/chat/completions" in scripted.post({}, "/chat/completions", 404)["error"]["message"]
    reply = scripted.request("GET", "/v1/completions")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


POST = b"POST /v1/completions HTTP/1.1\r\n"


@pytest.mark.parametrize(
    "data, status, words",
    [
        pytest.param(b"hello there\r\n\r\n", 400, "not valid HTTP", id="not-http"),
        pytest.param(POST + b"Content-Length: -1\r\n\r\n", 400, "not valid HTTP", id="negative-length"),
        pytest.param(b"GET /\xff HTTP/1.1\r\n\r\n", 404, "no route", id="path-not-utf8"),
        pytest.param(POST + b"A: " + b"a" * 100_000 + b"\r\n\r\n", 431, "32768", id="long-header"),
        pytest.param(POST + b"A: a\r\n" * 20_000 + b"\r\n", 431, "32768", id="many-headers"),
        pytest.param(POST + b"Content-Length: 17000000\r\n\r\n" + b" " * 17_000_000, 413, "16777216", id="long-body"),
        pytest.param(
            POST + b"Content-Length: 17000000\r\nExpect: 100-continue\r\n\r\n", 413, "16777216", id="expected"
        ),
        pytest.param(POST + b"Transfer-Encoding: chunked\r\n\r\n2000000\r\n", 413, "16777216", id="long-chunk"),
        pytest.param(POST + b"Transfer-Encoding: chunked\r\n\r\n1;" + b"a" * 200_000, 431, "32768", id="chunk-line"),
    ],
)
def test_bad_http_is_refused_in_words(scripted, data, status, words):
    with scripted.connect(data) as connection:
        reply = read_reply(connection)
        assert reply.status == status and words in json.loads(reply.read())["error"]["message"]


@pytest.mark.parametrize(
    "headers, status",
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "127.0.0.2"}, 200),
        ({"Host": "pages.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_kept_out(scripted, headers, status):
    reply = scripted.request("POST", "/v1/completions", SHORT, headers)
    assert reply.status == status and "Access-Control-Allow-Origin" not in reply.headers
    assert scripted.url.startswith("http://127.0.0.1:")


def test_any_text_survives_as_json(scripted):
    text = "".join(map(chr, range(0x100))) + "\u2028\u2029鬱 🦩"
    request = {"prompt": text, "max_tokens": len(text.encode())}
    assert scripted.post(request)["choices"][0]["text"] == text
    body = scripted.request("POST", "/v1/completions", request | {"stream": True}).body
    assert "".join(event["choices"][0]["text"] for event in events_of(body)[:-1]) == text
    assert len(body.decode().splitlines()) == body.count(b"\n")


def test_logprobs_are_finite_and_keys_that_read_alike_keep_the_maximum(scripted):
    logprobs = scripted.post({"prompt": "aé", "max_tokens": 4, "logprobs": 3})["choices"][0]["logprobs"]
    assert logprobs["tokens"] == ["a", r"bytes:\xc3", r"bytes:\xa9", "a"]
    assert logprobs["top_logprobs"][0] == {"a": -1, "\0": -9999}


def test_chat_logprobs_hold_raw_bytes(scripted):
    reply = scripted.client().chat.completions.create(
        model="any", messages=[{"role": "user", "content": "鬱 🦩"}], logprobs=True, top_logprobs=3
    )
    assert bytes(byte for token in reply.choices[0].logprobs.content for byte in token.bytes).decode() == "鬱 🦩"


def test_a_full_queue_is_429_and_cancels_the_other_choices(scripted):
    with pytest.raises(openai.RateLimitError) as raised:
        scripted.client().completions.create(model="any", prompt=["a", "<queue full>"], max_tokens=10**9, stream=True)
    assert raised.value.response.headers["Retry-After"] == "1"
    scripted.wait_for(waiting=0, running=0)


def test_a_failure_in_a_stream_is_an_error_event(scripted):
    request = {"model": "any", "prompt": ["<not finite>", "a"], "max_tokens": 10**9}
    text = ""
    with pytest.raises(openai.APIError, match="not finite"):
        for chunk in scripted.client().completions.create(**request, stream=True):
            text += chunk.choices[0].text * (chunk.choices[0].index == 0)
    assert text == "<no"
    assert scripted.post(request, status=500)["error"]["type"] == "server_error"
    scripted.wait_for(waiting=0, running=0)


def test_slow_tokenizing_stalls_neither_other_requests_nor_probes(scripted):
    slow = [scripted.connect(raw_post({"prompt": "<slow to tokenize>"}))]
    scripted.post(SHORT | {"stream": True})
    slow += [scripted.connect(raw_post({"prompt": "<slow to tokenize>"})) for _ in range(3)]
    assert scripted.health()["status"] == "ok"
    slow[0].setblocking(False)
    with pytest.raises(BlockingIOError):
        slow[0].recv(1)
    for connection in slow[1:]:
        assert read_reply(connection).status == 200
    for connection in slow:
        connection.close()


def test_slow_clients_are_dropped_but_slow_replies_are_not(binaries):
    with Server(binaries / "bolide_scripted", 20, "--client-timeout", 0.2) as server:
        with server.connect(raw_post(SHORT)[:-1]) as connection:
            assert read_to_end(connection) == b""
        assert server.post({"prompt": "a", "max_tokens": 20_000})["usage"]["completion_tokens"] == 20_000
        with server.connect(raw_post(ENDLESS | {"stream": True, "n": 4})):
            server.wait_for(running=4)
            server.wait_for(running=0)


def test_all_bodies_together_are_limited(binaries):
    body = {"prompt": "a" * 900, "max_tokens": 1}
    request = raw_post(body)
    with Server(binaries / "bolide_scripted", 20, "--max-body-bytes", len(json.dumps(body))) as server:
        for _ in range(100):
            server.post(body)
        announced = [server.connect(request[:100]) for _ in range(100)]
        server.post(body)
        for connection in announced:
            connection.close()

        almost_sent = [server.connect(request[:-1]) for _ in range(80)]
        wait_until(lambda: server.request("POST", "/v1/completions", body).status == 429)
        assert server.request("POST", "/v1/completions", body).headers["Retry-After"] == "1"
        assert server.health()["status"] == "ok"
        for connection in almost_sent:
            connection.close()
        wait_until(lambda: server.request("POST", "/v1/completions", body).status == 200)


def test_unread_output_is_limited(binaries):
    with Server(binaries / "bolide_scripted", 20, "--max-unread-bytes", 1_000_000) as server:
        with server.connect(raw_post(ENDLESS | {"stream": True, "n": 4})) as connection:
            server.wait_for(running=4)
            server.wait_for(running=0)
            assert "1000000 bytes" in events_of(read_reply(connection).read())[-1]["error"]["message"]
        whole = {"prompt": "a", "max_tokens": 1000, "n": 100, "logprobs": 3}
        assert "1000000 bytes" in server.post(whole, status=400)["error"]["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_open_requests_in_words(binaries, number):
    with (
        Server(binaries / "bolide_scripted", 1000, "--drain-timeout", 0.2) as server,
        server.connect() as idle,
        server.connect(raw_post(ENDLESS)) as whole,
        server.connect(raw_post(ENDLESS | {"stream": True})) as stream,
    ):
        server.wait_for(running=2)
        server.process.send_signal(number)
        assert read_reply(whole).status == 503
        assert "shutting down" in events_of(read_reply(stream).read())[-1]["error"]["message"]
        assert read_to_end(idle) == b""
        for connection in whole, stream:
            connection.close()
        assert server.process.wait(10) == 0


def test_a_busy_port_fails_before_the_model_is_looked_for(binaries, scripted):
    command = [binaries / "bolide_scripted", "serve", "not a step time", "--port", str(scripted.port)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1 and f"port {scripted.port}: Address already in use" in result.stderr


def test_2000_streams_despite_the_usual_file_limit(binaries):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    program = binaries / "bolide_scripted"
    with Server(program, 100_000, preexec_fn=lower_limit) as server:
        command = [program, "bench", "any", "--url", server.url, "--requests", "2000", "--output-len", "300"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=lower_limit) as bench:
            server.wait_for(running=2000)
            bench.kill()
        server.wait_for(running=0)


def test_running_out_of_descriptors_only_delays_clients(binaries):
    if b"__ubsan" in (binaries / "bolide_scripted").read_bytes():
        pytest.skip("the sanitizer needs free descriptors of its own")

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    with Server(binaries / "bolide_scripted", 100, preexec_fn=few_files) as server:
        for connection in [server.connect(raw_post(SHORT)) for _ in range(60)]:
            with connection:
                assert text_of(read_reply(connection)) == "abca"
