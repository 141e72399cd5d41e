"""`serve` with the flags and environment variables of TGI's launcher."""

import json
import subprocess

import pytest
from server.harness import Server, write_config

SHORT = {"prompt": "abc", "max_tokens": 4}
WITHOUT_EFFECT = """--sharded false --num-shard 1 --shard-uds-path /a --master-addr a --master-port 1 --speculate 2
--max-batch-prefill-tokens 99999 --waiting-served-ratio 0.3 --max-waiting-tokens 20 --cuda-graphs 1,2 --usage-stats off
--disable-custom-kernels --trust-remote-code --enable-prefill-logprobs --validation-workers 2 --prometheus-port 9000
--ngrok --ngrok-authtoken secret --ngrok-edge a --env --quantize awq"""


@pytest.mark.parametrize("as_variables", [False, True], ids=["flags", "variables"])
def test_settings_take_effect(binaries, tmp_path, as_variables):
    settings = {
        "model-id": write_config(tmp_path),
        "max-total-tokens": 48,
        "max-input-length": 20,
        "max-batch-total-tokens": 1024,
        "max-batch-size": 2,
        "payload-limit": 500,
        "kv-cache-dtype": "fp8_e4m3fn",
        "graceful-termination-timeout": 5,
        "api-key": "secret",
        "cors-allow-origin": "https://a.example",
    }
    flags = ["--json-output", *(f"--{name}={value}" for name, value in settings.items())]
    variables = {name.upper().replace("-", "_"): str(value) for name, value in settings.items()} | {
        "JSON_OUTPUT": "true"
    }
    flags, variables = ([], variables) if as_variables else (flags, {})
    with Server(binaries / "bolide", "--random-weights", "--threads", 1, *flags, variables=variables) as server:
        headers = {"Authorization": "Bearer secret", "Origin": "https://a.example"}

        def ask(length):
            request = {"prompt": [1] * length, "max_tokens": None, "ignore_eos": True}
            return json.loads(server.request("POST", "/v1/completions", request, headers).body)

        assert ask(20)["usage"]["total_tokens"] == 48
        assert "at most 20 tokens, but it has 21" in ask(21)["error"]["message"]
        assert "500 bytes" in ask(200)["error"]["message"]
        assert json.loads(server.request("GET", "/health", headers=headers).body)["kv_tokens"] == 1024
        server.post(SHORT, status=401)
        assert "secret" not in "".join(json.loads(line)["message"] for line in server.logged().splitlines())


def test_a_flag_wins_over_a_variable(binaries):
    variables = {"MODEL_ID": "not a step time", "PORT": "1", "PAYLOAD_LIMIT": "1", "JSON_OUTPUT": "false"}
    with Server(binaries / "bolide_scripted", 100, "--max-body-bytes", 1000, variables=variables) as server:
        assert server.post(SHORT)["model"] == "100"
        assert "{" not in server.logged()


def test_flags_without_effect_get_a_notice(binaries):
    with Server(binaries / "bolide_scripted", 100, *WITHOUT_EFFECT.split()) as server:
        log = server.logged()
    assert all(f"{word} has no effect" in log for word in WITHOUT_EFFECT.split() if word.startswith("--"))
    assert "secret" not in log


def test_what_containers_set_by_themselves_opens_nothing(binaries):
    variables = {"HOSTNAME": "0.0.0.0", "PROMETHEUS_PORT": "tcp://10.0.0.1:9090", "ENV": "/etc/shrc"}
    with Server(binaries / "bolide_scripted", 100, variables=variables) as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert "HOSTNAME has no effect" in server.logged() and "ENV" not in server.logged()
    with Server(binaries / "bolide_scripted", 100, "--hostname", "127.0.0.2", variables=variables) as server:
        assert server.url.startswith("http://127.0.0.2:")


def test_watermark_values_and_grammar_support(binaries, tmp_path):
    model = [binaries / "bolide", write_config(tmp_path), "--random-weights", "--threads", 1]

    def text(server, watermark):
        request = {"prompt": [1], "temperature": 0, "ignore_eos": True, "watermark": watermark}
        return server.post(request)["choices"][0]["text"]

    flags = ["--watermark-gamma", 0.01, "--watermark-delta", 100, "--disable-grammar-support"]
    with Server(*model) as plain, Server(*model, *flags) as flagged:
        assert text(flagged, True) == text(plain, {"gamma": 0.01, "delta": 100}) != text(plain, True)
        refusal = flagged.post({"prompt": [1], "response_format": {"type": "json_object"}}, status=400)
        assert "--disable-grammar-support" in refusal["error"]["message"]


def test_prefix_caching_can_be_turned_off(binaries, tmp_path):
    flags = [write_config(tmp_path), "--random-weights", "--threads", 1]
    for value in "0", "true":
        with Server(binaries / "bolide", *flags, variables={"PREFIX_CACHING": value}) as server:
            usages = [server.post({"prompt": [1] * 300})["usage"] for _ in range(2)]
            assert (usages[1]["prompt_tokens_details"]["cached_tokens"] > 0) == (value == "true")


@pytest.mark.parametrize(
    "flags, variables, words",
    [
        (["--rope-scaling", "linear"], {}, "--rope-scaling: it would change the output"),
        ([], {"ROPE_FACTOR": "2"}, "ROPE_FACTOR: it would change the output"),
        (["--tokenizer-config-path", "a"], {}, "--tokenizer-config-path: it would change"),
        ([], {"QUANTIZE": "bitsandbytes-nf4"}, "QUANTIZE: bitsandbytes-nf4 is not supported"),
        (["--kv-cache-dtype", "fp8_e5m2"], {}, "fp8_e5m2 is not supported"),
        (["--model-id", "a"], {}, "give only one"),
        (["--max-total-tokens", "5", "--max-context", "6"], {}, "give only one"),
        ([], {"MAX_TOTAL_TOKENS": "many"}, "MAX_TOTAL_TOKENS: --max-context: must be a number"),
        (["--api-key", " "], {}, "not empty"),
        (["--model", "100"], {}, "a name of its own"),
    ],
)
def test_what_cannot_be_honoured_is_refused(binaries, flags, variables, words):
    command = [binaries / "bolide_scripted", "serve", "100", "--port", "0", *flags]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=30)
    assert result.returncode != 0 and words in result.stderr
