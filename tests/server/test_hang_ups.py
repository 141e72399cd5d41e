"""A client that goes away takes its work with it."""

import pytest
from server.harness import Server, raw_post, wait_until, write_config

IDLE = {"waiting": 0, "running": 0, "kv_tokens_in_use": 0}
# Either takes 15,000 steps or more.
LONG_ANSWER = {"prompt": [1], "max_tokens": 60_000, "ignore_eos": True}
LONG_PROMPT = {"prompt": [2] * 60_000, "max_tokens": 1}


@pytest.fixture(scope="module")
def server(binaries, tmp_path_factory):
    folder = write_config(tmp_path_factory.mktemp("hang_ups"))
    flags = [
        "--random-weights",
        "--threads",
        "1",
        "--max-sequences",
        "3",
        "--max-step-tokens",
        "4",
        "--kv-cache-tokens",
        "200000",
    ]
    with Server(binaries / "bolide", folder, *flags) as server:
        yield server


def check_that_work_ends(server):
    server.wait_for(**IDLE)
    assert server.post({"prompt": [3], "max_tokens": 2, "ignore_eos": True})["usage"]["completion_tokens"] == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("request_", [LONG_PROMPT, LONG_ANSWER], ids=["prompt", "answer"])
def test_while_running(server, request_, stream):
    start = server.health()["steps"]
    with server.connect(raw_post(request_ | {"n": 3, "stream": stream})):
        wait_until(lambda: server.health()["steps"] > start + 5)
        assert server.health()["kv_tokens_in_use"] > 0
    check_that_work_ends(server)
    assert server.health()["steps"] < start + 10_000


@pytest.mark.parametrize("stream", [False, True])
def test_while_queued(server, stream):
    with server.connect(raw_post(LONG_ANSWER | {"n": 3})):
        server.wait_for(running=3)
        with server.connect(raw_post(LONG_ANSWER | {"n": 3, "stream": stream})):
            server.wait_for(waiting=3)
        server.wait_for(waiting=0, running=3)
    check_that_work_ends(server)


def test_before_the_request_is_queued(server):
    start = server.health()["steps"]
    for _ in range(50):
        server.connect(raw_post(LONG_ANSWER | {"n": 3})).close()
    check_that_work_ends(server)
    server.wait_for(**IDLE)
    assert server.health()["steps"] < start + 10_000


def test_a_request_that_can_never_fit_blocks_nobody(binaries, tmp_path):
    flags = ["--random-weights", "--threads", "1", "--kv-cache-tokens", "256"]
    with Server(binaries / "bolide", write_config(tmp_path, max_position_embeddings=1024), *flags) as small:
        message = small.post({"prompt": [1] * 400}, status=400)["error"]["message"]
        assert "400" in message and "256" in message
        check_that_work_ends(small)
