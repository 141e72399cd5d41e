"""`bench --trace`, in process and over HTTP."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from server.harness import Server, write_config

SVG = "{http://www.w3.org/2000/svg}"


def entry(timestamp, input_length, hash_ids, output_length=3):
    return {"timestamp": timestamp, "input_length": input_length, "output_length": output_length, "hash_ids": hash_ids}


def write_trace(folder, entries):
    path = folder / "träce.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + "".join(json.dumps(one) + "\r\n\r\n" for one in entries).encode())
    return path


class Recorder(BaseHTTPRequestHandler):
    """Notes each request. One for 2 tokens starts late, one for 4 stalls, and one for 5 is refused."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        count = request["max_tokens"]
        if count != 16:  # The warm-up.
            self.server.seen.append((time.monotonic(), request["prompt"]))
        self.send_response(429 if count == 5 else 200)
        self.end_headers()
        for index in range(count):
            time.sleep(0.6 * ((count, index) in [(2, 0), (4, 2)]))
            self.wfile.write(b'data: {"choices": [{"text": "a"}]}\n\n')
        usage = {"prompt_tokens": len(request["prompt"]), "completion_tokens": count}
        self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def recorder():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen = []
        server.bench = ["bench", "m", "--url", f"http://127.0.0.1:{server.server_port}", "--json", "--trace"]
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_equal_ids_are_equal_blocks_within_a_run(bolide_scripted, recorder, tmp_path):
    entries = [entry(0, 40, [7, 8, 9]), entry(1, 20, [7, 8]), entry(2, 33, [7, 1, 9]), entry(3, 1, [0])]
    bolide_scripted(
        *recorder.bench, write_trace(tmp_path, entries), "--block-tokens", 16, "--rate", "99,100", "--requests", 3
    )
    prompts = [prompt for _, prompt in recorder.seen]
    (short, forked, whole), again = sorted(prompts[:3], key=len), sorted(prompts[3:], key=len)
    assert [len(prompt) for prompt in again] == [20, 33, 40]
    assert short == whole[:20] and forked[:16] == whole[:16] and forked[32] == whole[32]
    assert forked[16:32] != whole[16:32] and again[0][:16] != short[:16]


def test_a_rate_stretches_the_trace_and_keeps_its_bursts(bolide_scripted, recorder, tmp_path):
    trace = write_trace(tmp_path, [entry(timestamp, 1, [0]) for timestamp in (95_000, 5000, 5000)])
    start = time.monotonic()
    (result,) = json.loads(bolide_scripted(*recorder.bench, trace, "--rate", 4).stdout)["replays"]
    first, second, third = sorted(when - start for when, _ in recorder.seen)
    assert second - first < third - second and third > 0.5 and 0.5 < result["seconds"] < 45


def test_shares_count_late_stalled_and_refused_requests(bolide_scripted, recorder, tmp_path):
    trace = write_trace(tmp_path, [entry(index, 1, [0], count) for index, count in enumerate([1, 2, 2, 4, 5])])
    run = bolide_scripted(*recorder.bench, trace, "--first-token-limit", 500, "--between-tokens-limit", 500, status=1)
    (result,) = json.loads(run.stdout)["replays"]
    assert (result["rate"], result["requests"], result["failed"], result["output_tokens"]) == (1000, 5, 1, 9)
    assert result["share_within"] == {"first_token": 0.4, "between_tokens": 0.6, "both": 0.2}
    assert "1 of 5 requests failed" in run.stderr and "status 429" in run.stderr


def test_a_real_engine_reuses_blocks_in_each_run(binaries, bolide, tmp_path):
    (tmp_path / "a<b&c").mkdir()
    model = [write_config(tmp_path / "a<b&c"), "--random-weights", "--threads", 1, "--max-sequences", 1]
    trace = write_trace(tmp_path, [entry(0, 140, [1, 2]), entry(10, 150, [1, 3])])
    flags = ["--trace", trace, "--block-tokens", 128, "--rate", "20,10", "--json", "--svg", tmp_path / "plot.svg"]
    with Server(binaries / "bolide", *model) as server:
        for target in [model[0], "--url", server.url], model:
            results = json.loads(bolide("bench", *target, *flags).stdout)["replays"]
            assert [(one["input_tokens"], one["cached_tokens"]) for one in results] == [(290, 128)] * 2
    picture = ElementTree.parse(tmp_path / "plot.svg")
    assert "a<b&c" in picture.findtext(SVG + "text") and len(picture.findall(SVG + "circle")) == 12
    assert "1 of 2 requests failed" in bolide.error("bench", *model, *flags, "--max-context", 145)


def test_mooncakes_trace(bolide_scripted, public_data):
    trace = public_data / "traces/mooncake_conversation_head.jsonl"
    text = bolide_scripted("bench", 10, "--trace", trace, "--requests", 300, "--rate", 1000).stdout
    assert "300 finished, with 4269971 tokens in" in text


@pytest.mark.parametrize(
    "entries, flags, words",
    [
        ([], [], "holds no requests"),
        ([entry(0, 1, [0]), []], [], "line 3: 'timestamp' must be"),
        ([entry(0, 0, [])], [], "'input_length' must be"),
        ([entry(0, 1, ["a"])], [], "'hash_ids' must be"),
        ([entry(0, 513, [1])], [], "need 2 hash_ids, but there are 1"),
        ([entry(0, 1, [1])] * 2, [], "--rate is needed"),
        ([entry(0, 1, [1]), entry(1e300, 1, [1])], [], "may take at most"),
        ([entry(0, 1, [1], 2 * 10**9)], [], "at most 1000000000 tokens"),
        ([entry(0, 1, [1])], ["--rate", 1, "--svg", "."], "cannot write"),
    ],
)
def test_a_wrong_trace_fails_before_loading(bolide_scripted, tmp_path, entries, flags, words):
    assert words in bolide_scripted.error("bench", "no model", "--trace", write_trace(tmp_path, entries), *flags)
