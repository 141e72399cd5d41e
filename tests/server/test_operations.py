"""Probes, the bound on open requests, draining, faults and several models."""

import json
import os
import resource
import selectors
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from server.harness import Server, events_of, raw_post, read_reply, read_to_end, wait_until, write_config

SHORT = {"prompt": "abc", "max_tokens": 4}
ENDLESS = {"prompt": "abc", "max_tokens": 10**9}


def probes(server):
    return {path: server.request("GET", path).status for path in ("/live", "/ready", "/health", "/ping", "/")}


def only_live(status):
    return {"/live": status} | dict.fromkeys(["/ready", "/health", "/ping", "/"], 503)


def test_probes_answer_while_the_model_loads_and_requests_wait(binaries, tmp_path):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        os.mkfifo(gate := tmp_path / "gate")
        command = [binaries / "bolide_scripted", "serve", "100", "--port", str(port), "--revision", gate]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                with gate.open("w"):

                    def ask(data):
                        connection = socket.create_connection(("127.0.0.1", port), timeout=30)
                        connection.sendall(data)
                        return connection

                    early = ask(raw_post(SHORT))
                    for path, status in (b"/live", 200), (b"/ready", 503):
                        with ask(b"GET %s HTTP/1.1\r\n\r\n" % path) as connection:
                            reply = read_reply(connection)
                            assert (reply.status, json.loads(reply.read())["status"]) == (status, "loading")
                with early:
                    assert read_reply(early).status == 200
            finally:
                process.kill()


def test_liveness_follows_progress(binaries):
    with Server(binaries / "bolide_scripted", 1000, "--stall-timeout", 0.3) as server:
        assert set(probes(server).values()) == {200}
        with server.connect(raw_post({"prompt": "<stall>"})):
            wait_until(lambda: probes(server) == only_live(503))
            assert server.health().items() >= {"status": "stalled", "error_type": "healthcheck"}.items()
        wait_until(lambda: set(probes(server).values()) == {200})
        # Neither long work nor idleness is a stall.
        server.post({"prompt": "a", "max_tokens": 600})
        assert server.logged().count("finished no step") == 1


@pytest.mark.parametrize("output_format", [None, {"type": "json_object"}])
def test_a_silent_stream_is_kept_alive(binaries, output_format):
    request = {"prompt": "<stall>", "stream": True, "response_format": output_format}
    with (
        Server(binaries / "bolide_scripted", 1000, "--keep-alive", 0.2) as server,
        server.connect(raw_post(request)) as connection,
    ):
        reply = read_reply(connection)
        assert [reply.readline()[:1] for _ in range(4)] == [b":", b"\n", b":", b"\n"]


def test_a_queued_response_is_kept_alive_with_events(binaries):
    with (
        Server(binaries / "bolide_scripted", 1000, "--keep-alive", 0.2) as server,
        server.connect(raw_post({"input": "<stall>", "stream": True}, "/v1/responses")) as connection,
    ):
        reply = read_reply(connection)
        events = events_of(b"".join(reply.readline() for _ in range(4 * 3)))
    assert [(event["sequence_number"], event["type"]) for event in events[1:]] == [
        (number, "response.in_progress") for number in (1, 2, 3)
    ]


def test_the_bound_on_open_requests(binaries):
    with Server(binaries / "bolide_scripted", 100, "--max-concurrent-requests", 2) as server:
        with server.connect(raw_post(ENDLESS | {"prompt": ["a", "b", "c"]})):
            for _ in range(50):
                server.post(SHORT | {"prompt": ["a", "b"]})
                server.post({"prompt": "<queue full>"}, status=429)
            with server.connect(raw_post(ENDLESS)):
                server.wait_for(running=4)
                reply = server.request("POST", "/v1/completions", SHORT | {"stream": True})
                assert (reply.status, reply.headers["Retry-After"]) == (429, "1") and b"limit of 2" in reply.body
        wait_until(lambda: server.metrics()["bolide_requests_open", "100"] == 0)
        server.post(SHORT)


def test_sigterm_under_64_streams_loses_none(binaries):
    request = raw_post({"prompt": "abc", "max_tokens": 150, "stream": True})
    with Server(binaries / "bolide_scripted", 5000) as server:
        streams = [server.connect(request) for _ in range(64)]
        streams.append(unfinished := server.connect(request[:-5]))
        wait_until(lambda: server.metrics()["bolide_output_tokens_total", "5000"] > 64 * 5)
        server.process.terminate()
        wait_until(lambda: probes(server) == only_live(200))
        late = server.request("POST", "/v1/completions", SHORT)
        assert (late.status, late.headers["Connection"]) == (503, "close")
        unfinished.sendall(request[-5:])
        for connection in streams:
            with connection:
                *events, last = events_of(read_reply(connection).read())
                assert ("".join(event["choices"][0]["text"] for event in events), last) == ("abc" * 50, "[DONE]")
        assert server.process.wait(10) == 0


def test_a_device_fault_fails_open_requests_and_ends_the_server(binaries):
    with (
        Server(binaries / "bolide_scripted", 1000, "--json-logs", status=1) as server,
        server.connect(raw_post(ENDLESS)) as whole,
        server.connect(raw_post(ENDLESS | {"stream": True})) as stream,
    ):
        server.wait_for(running=2)
        server.post({"prompt": "<device fault>"}, status=500)
        assert read_reply(whole).status == 500
        assert "device fault" in events_of(read_reply(stream).read())[-1]["error"]["message"]
        server.process.wait(10)
        last = json.loads(server.logged().splitlines()[-1])
        assert last["level"] == "error" and "device failed" in last["message"]


def test_several_models_on_one_port(binaries, tmp_path):
    for name, context in ("first", 64), ("second", 128):
        (tmp_path / name).mkdir()
        write_config(tmp_path / name, max_position_embeddings=context)
    flags = ["--served-model-name", "a", "--model", f"b={tmp_path / 'second'}", "--random-weights", "--threads", 1]
    with Server(binaries / "bolide", tmp_path / "first", *flags) as server:
        listed = json.loads(server.request("GET", "/v1/models").body)["data"]
        assert [(model["id"], model["max_model_len"]) for model in listed] == [("a", 64), ("b", 128)]
        request = {"prompt": [1], "max_tokens": None, "ignore_eos": True}
        for asked, name, room in ("a", "a", 63), ("b", "b", 127), (None, "a", 63), ("tgi", "a", 63):
            reply = server.post(request | {"model": asked})
            assert (reply["model"], reply["usage"]["completion_tokens"]) == (name, room)
        assert "no model 'c'" in server.post(request | {"model": "c"}, status=404)["error"]["message"]
        wait_until(lambda: server.metrics()["bolide_output_tokens_total", "b"] == 127)


def test_models_share_the_memory(binaries, tmp_path):
    """Either would take 4 GiB for its KV cache, and the two may have 2 GB together."""
    folder = write_config(tmp_path)
    fraction = 2e9 / (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    flags = ["--random-weights", "--device", "cpu", "--threads", 1, "--memory-fraction", min(fraction, 1)]
    with Server(binaries / "bolide", folder, "--served-model-name", "a", "--model", f"b={folder}", *flags) as server:
        first, second = (1024 * server.metrics()["bolide_kv_cache_capacity_tokens", name] for name in "ab")
    assert first == second and first + second < 2e9


def resident_bytes(process, name):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(name))


@pytest.mark.parametrize("flags, most", [([], 10_000), (["--max-concurrent-requests", 6000], 6000)])
def test_10000_streams_get_an_answer_or_429(binaries, flags, most):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most_files < 10_500:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    request = raw_post({"prompt": "<stall>", "stream": True}, headers="Connection: close\r\n")
    program = binaries / "bolide_scripted"
    with Server(program, 50_000, *flags) as server, selectors.DefaultSelector() as waiting:
        before = resident_bytes(server.process, "VmRSS")
        for _ in range(10_000):
            waiting.register(server.connect(request), selectors.EVENT_READ)
        admitted = []
        while waiting.get_map():
            for key, _ in waiting.select(30) or pytest.fail("a stream got no answer"):
                waiting.unregister(connection := key.fileobj)
                if connection.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200":
                    admitted.append(connection)
                    continue
                with connection:
                    assert read_to_end(connection).startswith(b" Too Many Requests")
        assert len(admitted) == most
        server.process.send_signal(signal.SIGUSR1)  # Ends the stall.
        for connection in admitted:
            with connection:
                assert b"data: [DONE]" in read_to_end(connection)
        if b"__asan" not in program.read_bytes() and b"__tsan" not in program.read_bytes():
            assert resident_bytes(server.process, "VmHWM") - before < 300e6
