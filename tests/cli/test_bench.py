"""`bench`, in process, against Bolide's server and against a mock of other servers."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from server.harness import Server, write_config

WORKLOAD = ["--input-len", "70", "--output-len", "5", "--requests", "8", "--json"]


def test_a_workload_and_steps_on_one_load(bolide, tmp_path):
    steps = ["--step", "decode=2x30", "--step", "prompt=1x20,decode=1x0,lora=2x4,prefix=70"]
    start = ["bench", "--random-weights", "--threads", 1, *steps, write_config(tmp_path)]
    report = json.loads(bolide(*start, *WORKLOAD).stdout)
    assert [report[name] for name in ("input_tokens", "output_tokens", "cached_tokens")] == [560, 40, 0]
    assert report["concurrency"] == 8 and report["device"] and report["peak_resident_bytes"] > 1e6
    assert report["total_tokens_per_second"] == pytest.approx(600 / report["seconds"])
    assert [step["mix"] for step in report["steps"]] == ["decode=2x30", "decode=1x0,prompt=1x20,prefix=70,lora=2x4"]
    assert sum(kernel["share_percent"] for kernel in report["steps"][0]["kernels"]) == pytest.approx(100)
    text = bolide(*start).stdout
    assert "TFLOP/s" in text and "Output tokens/s" not in text


def test_a_step_touches_only_its_own_pages(bolide, tmp_path):
    def peak_bytes(cache_tokens):
        flags = ["--random-weights", "--device", "cpu", "--step", "decode=2x30", "--kv-cache-tokens", cache_tokens]
        return json.loads(bolide("bench", write_config(tmp_path), *flags, *WORKLOAD).stdout)["peak_resident_bytes"]

    assert peak_bytes(2**21) - peak_bytes(2**12) < 100e6  # A token takes 1 kB.


def test_peak_memory_is_not_that_of_the_parent_process(bolide, tmp_path):
    ballast = b"x" * 300_000_000
    flags = ["--random-weights", "--device", "cpu", *WORKLOAD]
    assert json.loads(bolide("bench", write_config(tmp_path), *flags).stdout)["peak_resident_bytes"] < len(ballast)


def test_the_kernel_table_uses_the_tighter_ceiling(bolide_scripted):
    (step,) = json.loads(bolide_scripted("bench", 1, "--step", "decode=6x1,prompt=2x3", "--json").stdout)["steps"]
    assert (step["milliseconds"], step["tokens_per_second"], step["ceiling_percent"]) == pytest.approx((4, 3000, 37.5))
    assert [list(kernel.values()) for kernel in step["kernels"]] == [
        pytest.approx(["multiplies", 2, 2000, 80, 0.25, 25, 25]),
        pytest.approx(["reads", 10, 100, 20, 1000, 1, 50]),
    ]


def test_times_match_a_known_pace(binaries, bolide_scripted):
    flags = ["--output-len", "11", "--requests", "4", "--concurrency", "2", "--json"]
    with Server(binaries / "bolide_scripted", 20_000) as server:
        for target in [], ["--url", server.url]:
            report = json.loads(bolide_scripted("bench", 20_000, *flags, *target).stdout)
            assert report["time_between_tokens_ms"]["median"] == pytest.approx(20, rel=0.25)
            assert report["stream_tokens_per_second"]["median"] == pytest.approx(50, rel=0.25)
            assert report["seconds"] > 0.4


def test_two_runs_on_one_server_share_no_prefix(binaries, bolide, tmp_path):
    with Server(binaries / "bolide", write_config(tmp_path), "--random-weights", "--threads", 1) as server:
        for suffix in "", "/v1/", "/v1/completions":
            report = json.loads(bolide("bench", "tiny", "--url", server.url + suffix, *WORKLOAD).stdout)
            assert (report["output_tokens"], report["cached_tokens"]) == (40, 0)
        assert "status 400" in bolide.error("bench", "tiny", "--url", server.url, "--vocabulary", 100_000)


class OtherServer(BaseHTTPRequestHandler):
    """Streams with CRLF and comments, and ends with an event that has no token. The model's name picks a fault."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.headers["Authorization"], request))
        fault, count = request["model"], request["max_tokens"]
        usage = {"prompt_tokens": len(request["prompt"]), "completion_tokens": count - (fault == "short")}
        self.send_response(200)
        self.end_headers()
        for _ in range(count):
            self.send({"choices": [{"text": "a", "finish_reason": None}]})
        time.sleep(0.2 * (fault == "none"))
        self.send({"choices": [{"text": "", "finish_reason": "length"}]})
        endings = {"error": {"error": {"message": "it broke"}}, "no-usage": {}, "odd": {"choices": 5}}
        self.send(endings.get(fault, {"choices": [], "usage": usage}))

    def send(self, event):
        self.wfile.write(f": ping\r\n\r\ndata:{json.dumps(event)}\r\n\r\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def other_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherServer) as server:
        server.seen = []
        server.flags = ["--url", f"http://127.0.0.1:{server.server_port}", "--requests", 2, "--output-len", 3]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_another_server(bolide, other_server):
    report = json.loads(bolide("bench", "none", *other_server.flags, "--api-key", "k", "--json").stdout)
    assert report["output_tokens"] == 6 and report["time_between_tokens_ms"]["p99"] < 150
    key, request = other_server.seen[-1]
    assert key == "Bearer k" and len(request["prompt"]) == 128 and request["ignore_eos"] is True
    assert request["temperature"] == 0.8


@pytest.mark.parametrize(
    "fault, words",
    [("short", "2 tokens instead of 3"), ("error", "it broke"), ("no-usage", "without its usage"), ("odd", "OpenAI's")],
)
def test_a_failed_or_short_request_fails_the_run(bolide, other_server, fault, words):
    assert words in bolide.error("bench", fault, *other_server.flags)


def test_a_server_that_is_not_listening(bolide):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "connect" in bolide.error("bench", "m", "--url", f"http://127.0.0.1:{reserved.getsockname()[1]}")


@pytest.mark.parametrize(
    "mix", ["", "prefix=9", "decode=4", "decode=0x1", "prompt=1x1,", "decode=1x1,decode=1x1", "prompt=1x9999999999"]
)
def test_a_wrong_step_fails_before_loading(bolide, tmp_path, mix):
    assert "--step must be" in bolide.error("bench", tmp_path, "--step", mix, status=2)


def test_a_workload_beyond_the_context(bolide, tmp_path):
    assert "64" in bolide.error("bench", write_config(tmp_path), "--random-weights", "--max-context", 64)
