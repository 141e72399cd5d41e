"""Runs a server on loopback for as long as a benchmark needs it."""

import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def serving(command: list[str], first_prompt: str | list[int]) -> Iterator[tuple[str, float, int]]:
    """Gives the server's URL, the seconds from its start to a first token, and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    body = json.dumps({"model": "model", "prompt": first_prompt, "max_tokens": 1}).encode()
    request = urllib.request.Request(url + "/v1/completions", body, {"Content-Type": "application/json"})
    start = time.perf_counter()
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                try:
                    urllib.request.urlopen(request, timeout=60).read()
                    break
                except urllib.error.HTTPError:
                    raise
                except OSError:
                    if server.poll() is not None or time.perf_counter() > start + 60:
                        raise
                    time.sleep(0.005)
            yield url, time.perf_counter() - start, server.pid
        finally:
            server.terminate()
