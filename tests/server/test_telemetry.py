"""Metrics, logs and traces, as Prometheus's parser and OpenTelemetry's messages read them."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from server.harness import Server, raw_post, wait_until, write_config

SHORT = {"prompt": "abc", "max_tokens": 4}
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_metrics_of_a_real_engine(binaries, tmp_path):
    name = 'a "quoted\\" name'
    flags = ["--random-weights", "--threads", 1, "--served-model-name", name, "--max-sequences", 1]
    with Server(binaries / "bolide", write_config(tmp_path), *flags) as server:
        request = {"prompt": [*range(300)], "max_tokens": 5, "ignore_eos": True}
        server.post(request)
        cached = server.post(request)["usage"]["prompt_tokens_details"]["cached_tokens"]
        server.post({}, status=400)
        server.post({}, "/made-up", 404)
        expected = {
            ("tgi_request_count",): 3,
            ("tgi_request_success",): 2,
            ("tgi_request_failure", "validation"): 1,
            ("tgi_request_input_length_sum",): 600,
            ("tgi_request_generated_tokens_sum",): 10,
            ("tgi_request_max_new_tokens_sum",): 10,
            ("tgi_batch_inference_count", "decode"): 8,
            ("bolide_http_requests_total", "/v1/completions", "200"): 2,
            ("bolide_http_requests_total", "other", "404"): 1,
            ("bolide_prompt_tokens_total", name): 600,
            ("bolide_cached_tokens_total", name): cached,
            ("bolide_output_tokens_total", name): 10,
            ("bolide_first_token_seconds_count", name): 2,
            ("bolide_kv_cache_usage_ratio", name): 0,
        }
        wait_until(lambda: expected.items() <= server.metrics().items())
        metrics = server.metrics()
        parts = [metrics[f"tgi_request_{part}_duration_sum",] for part in ("validation", "queue", "inference")]
        assert cached > 0 and 0 < sum(parts) <= metrics["tgi_request_duration_sum",]

        endless = raw_post(request | {"max_tokens": 60_000})
        with server.connect(endless), server.connect(endless), server.connect(endless):
            server.wait_for(running=1, waiting=2)
            metrics = server.metrics()
            assert metrics["tgi_queue_size",] == metrics["vllm:num_requests_waiting",] == 2
            assert metrics["tgi_batch_current_size",] == metrics["vllm:num_requests_running",] == 1
            assert 0 < metrics["vllm:kv_cache_usage_perc",] < 1
        wait_until(lambda: server.metrics().get(("tgi_request_failure", "dropped")) == 3)


def test_a_clients_mistake_is_no_failure_of_the_model(tiny_text):
    def count():
        return tiny_text.metrics().get(("bolide_requests_total", "validation"), 0)

    before = count()
    tiny_text.post({"prompt": "a", "guided_json": {"$ref": "#/absent"}}, status=400)
    tiny_text.post({"input": "a " * 99, "stream": True}, "/v1/responses")
    wait_until(lambda: count() >= before + 2)
    assert ("bolide_requests_total", "generation") not in tiny_text.metrics()


def test_refused_streams_are_counted(binaries):
    with Server(binaries / "bolide_scripted", 100) as server:
        for inputs in "", "<queue full>":
            server.request("POST", "/generate_stream", {"inputs": inputs})
        expected = {("tgi_request_failure", "validation"): 1, ("tgi_request_failure", "overloaded"): 1}
        wait_until(lambda: expected.items() <= server.metrics().items())


def test_times_are_those_of_the_tokens(binaries):
    with Server(binaries / "bolide_scripted", 10_000) as server:
        start = time.monotonic()
        server.post({"prompt": ["a", "b"], "max_tokens": 11})
        elapsed = time.monotonic() - start
        metrics = server.metrics()
    assert metrics["bolide_between_tokens_seconds_count", "10000"] == 20
    assert 0.1 < metrics["bolide_between_tokens_seconds_sum", "10000"] < 2 * elapsed
    assert metrics["bolide_first_token_seconds_sum", "10000"] < elapsed - 0.05


@pytest.mark.parametrize("flags", [[], ["--json-logs"]], ids=["text", "json"])
def test_logs_hold_requests_but_neither_prompts_nor_keys(binaries, flags):
    program = binaries / "bolide_scripted"
    with Server(program, 100, "--api-key", "secret-key", *flags, variables={"SPDLOG_LEVEL": "debug"}) as server:

        def post(body, path="/v1/completions", key="secret-key", given='not "plain"'):
            headers = {"Authorization": f"Bearer {key}", "X-Request-Id": given}
            return server.request("POST", path, body, headers).headers["X-Request-Id"]

        ids = [
            post({"prompt": "secret", "max_tokens": 3}, given="from-a-proxy"),
            post({"secret": "secret"}),
            post(b'{"prompt": "secret'),
            post(SHORT, key="secret-too"),
            post(SHORT, "/secret?secret"),
        ]
        assert ids[0] == "from-a-proxy" and len(set(ids)) == 5 and len(ids[1]) == 32
        wait_until(lambda: all(one in server.logged() for one in ids))
        text = server.logged()
    assert "secret" not in text
    if flags:
        lines = {line.get("id"): line for line in map(json.loads, text.splitlines())}
        assert [lines[one]["status"] for one in ids] == [200, 400, 400, 401, 404]
        expected = {"level": "info", "route": "/v1/completions", "model": "100", "prompt_tokens": 6, "output_tokens": 3}
        assert expected.items() <= lines[ids[0]].items()


@pytest.fixture(params=["grpc", "http"])
def collector(request):
    """Yields a mock collector's endpoint, and the list of what it is sent."""
    exports = []

    class GrpcCollector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, export, _):
            exports.append(export)
            return trace_service_pb2.ExportTraceServiceResponse()

    class HttpCollector(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
            body = self.rfile.read(int(self.headers["Content-Length"]))
            exports.append(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    if request.param == "grpc":
        server = grpc.server(ThreadPoolExecutor(1))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(GrpcCollector(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"http://127.0.0.1:{port}/", exports
        server.stop(None).wait()
    else:
        with HTTPServer(("127.0.0.1", 0), HttpCollector) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            yield f"http://127.0.0.1:{server.server_port}/v1/traces", exports
            server.shutdown()


def test_traces_reach_a_collector(binaries, collector):
    endpoint, exports = collector
    start = time.time_ns()
    with Server(binaries / "bolide_scripted", 100, "--otlp-endpoint", endpoint, "--otlp-service-name", "é") as server:
        for flags in "00", "01":
            headers = {"traceparent": f"00-{TRACE}-{PARENT}-{flags}", "X-Request-Id": flags}
            server.request("POST", "/v1/completions", {"prompt": "secret", "max_tokens": 200}, headers)
        wait_until(lambda: exports)
        assert "lost" not in server.logged()
        # This one leaves as the server stops.
        headers = {"traceparent": f"00-{'0' * 32}-{PARENT}-01"}
        server.request("POST", "/v1/completions", {"prompt": "<not finite>"}, headers)
    assert "secret" not in str(exports)
    assert exports[0].resource_spans[0].resource.attributes[0].value.string_value == "é"
    (root, *phases), (failed, *_) = (export.resource_spans[0].scope_spans[0].spans for export in exports)

    assert (root.name, root.kind, root.parent_span_id.hex()) == ("POST /v1/completions", root.SPAN_KIND_SERVER, PARENT)
    attributes = {pair.key: pair.value.string_value or pair.value.int_value for pair in root.attributes}
    expected = {"bolide.request_id": "01", "http.response.status_code": 200, "gen_ai.usage.output_tokens": 200}
    assert expected.items() <= attributes.items()
    assert [phase.name for phase in phases] == ["validation", "queue", "prompt", "decode"]
    assert {(phase.trace_id.hex(), phase.parent_span_id) for phase in phases} == {(TRACE, root.span_id)}
    inner = [moment for phase in phases for moment in (phase.start_time_unix_nano, phase.end_time_unix_nano)]
    times = [start, root.start_time_unix_nano, *inner, root.end_time_unix_nano, time.time_ns()]
    assert times == sorted(times)

    assert failed.status.code == failed.status.STATUS_CODE_ERROR != root.status.code
    assert len(failed.trace_id) == 16 and any(failed.trace_id) and not failed.parent_span_id


def test_a_collector_that_is_away_costs_only_a_warning(binaries):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{reserved.getsockname()[1]}"
        with Server(binaries / "bolide_scripted", 100, "--otlp-endpoint", endpoint) as server:
            server.post(SHORT)
            wait_until(lambda: "traces were lost" in server.logged())
            server.post(SHORT)
