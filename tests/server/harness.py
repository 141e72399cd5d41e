"""Running `bolide serve` on loopback and talking to it, for the tests of the server and of the commands."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time

TINY_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "float32",
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 65536,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}


def write_config(folder, **changes):
    """Makes a model folder for --random-weights."""
    (folder / "config.json").write_text(json.dumps(TINY_LLAMA | changes))
    return folder


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def raw_post(body, path="/v1/completions", headers="", version="1.1"):
    data = json.dumps(body)
    return (
        f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n{headers}\r\n{data}".encode()
    )


def read_reply(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def events_of(body):
    """The data of each server-sent event, parsed unless it is [DONE]."""
    *events, rest = body.decode().split("\n\n")
    assert rest == ""
    parsed = []
    for event in events:
        name, data = re.fullmatch(r"(?:event: (.*)\n)?data: (.*)", event).groups()
        parsed.append(data if data == "[DONE]" else json.loads(data))
        assert name is None or parsed[-1]["type"] == name
    return parsed


class Server:
    """A running server. Leaving the `with` block stops it, and checks that it ended with `status`."""

    def __init__(self, program, *arguments, status=0, variables=None, **options):
        self.status = status
        options["env"] = options.get("env", os.environ) | (variables or {})
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [program, "serve", *map(str, arguments), "--port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log, text=True, **options)
        line = self.process.stdout.readline()
        assert line.startswith("Serving "), self.logged()
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        try:
            assert self.process.wait(30) == self.status, self.logged()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.log.close()

    def logged(self):
        self.log.seek(0)
        return self.log.read()

    def client(self):
        import openai

        return openai.OpenAI(base_url=self.url + "/v1", api_key="a-secret-key", max_retries=0, timeout=120)

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.sendall(data)
        return connection

    def request(self, method, path, body=None, headers=None):
        """Returns the reply, with its bytes as `body`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, headers or {})
        reply = connection.getresponse()
        reply.body = reply.read()
        connection.close()
        return reply

    def post(self, body, path="/v1/completions", status=200):
        """Returns the reply's JSON, or its events."""
        reply = self.request("POST", path, body)
        assert reply.status == status, reply.body
        return events_of(reply.body) if reply.headers["Content-Type"] == "text/event-stream" else json.loads(reply.body)

    def health(self):
        return json.loads(self.request("GET", "/health").body)

    def metrics(self):
        """Each sample's value by its name and the values of its labels."""
        from prometheus_client.parser import text_string_to_metric_families

        # The parser would add _total to the names of TGI's counters.
        text = self.request("GET", "/metrics").body.decode().replace(" counter\n", " untyped\n")
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    def wait_for(self, **counts):
        wait_until(lambda: counts.items() <= self.health().items())
