"""Flags, and `inspect`."""

import json
import re

import pytest
from server.harness import write_config


def test_version_and_help(bolide):
    assert re.fullmatch(r"bolide \d+\.\d+\.\d+\n", bolide("--version").stdout)
    assert "--max-tokens" in bolide("generate", "--help").stdout
    assert "generate" in bolide(status=2).stderr


@pytest.mark.parametrize(
    "line, words",
    [
        ("frobnicate", "frobnicate"),
        ("generate --random-weights", "--random-weights"),
        ("generate --max-tokens 0", "--max-tokens: must be a number of at least 1, but is '0'"),
        ("generate --temperature nan", "--temperature"),
        ("generate --raw --system a", "excludes"),
        ("generate m --device quantum", "quantum"),
        ("generate m --top-p 2", "top_p"),
        ("generate m --top-p-decay 2", "factor"),
        ("generate m --logprobs 21", "logprobs"),
        ("chat m --time-limit 0", "time_limit"),
        ("chat m --rolling-window 5", "at least 128"),
        ("serve m --capacity-policy lru", "never-evict"),
        ("inspect m --dtype float8", "float8"),
        ("perplexity m text --kv-cache-dtype int4", "int4"),
        ("detect m --watermark-gamma 1", "gamma"),
        ("bench m --quantize int5", "fp8, int8 or int4"),
        ("bench m --min-p 2", "min_p"),
        ("bench m --lora a=b", "--lora"),
        ("serve --port 70000", "--port"),
        ("serve --client-timeout nan", "--client-timeout"),
        ("serve --threads -1", "--threads"),
        ("inspect", "MODEL"),
        ("bench m --requests 1.5", "--requests"),
        ("bench m --url u --dtype float16", "--url excludes --dtype"),
        ("bench m --url u --step decode=1x1", "excludes"),
    ],
)
def test_a_wrong_command_line(bolide, line, words):
    assert words in bolide.error(*line.split(), status=2)


def test_inspect_a_real_model(bolide, hub_model):
    folder = hub_model("openai-community/gpt2")
    report = json.loads(bolide("inspect", folder, "--json", "--device", "cpu").stdout)
    assert report["can_be_served"] and report["has_tokenizer"] and not report["has_chat_template"]
    assert (report["vocabulary"], report["max_context"], report["parameters"]) == (50257, 1024, 124_439_808)
    assert "cpu" in [device["kind"] for device in report["devices"]]
    assert re.search(r"Can be served +yes", bolide("inspect", folder).stdout)


def test_engine_flags_reach_the_plan(bolide, tmp_path):
    flags = "--random-weights --dtype bfloat16 --max-context 100 --kv-cache-tokens 1024 --max-step-tokens 64"
    result = bolide("inspect", write_config(tmp_path), "--json", *flags.split(), "--max-sequences", 3)
    report = json.loads(result.stdout)
    assert (report["dtype"], report["max_context"]) == ("bfloat16", 100)
    assert {"kv_cache_tokens": 1024, "max_step_tokens": 64, "max_sequences": 3}.items() <= report["plan"].items()


def test_inspect_shows_the_formats(bolide, tmp_path):
    def formats(*flags):
        report = json.loads(
            bolide("inspect", tmp_path, "--json", "--random-weights", "--dtype=bfloat16", *flags).stdout
        )
        return set(report["weight_formats"]), report["input_formats"], report["kv_cache_dtype"]

    write_config(tmp_path)
    assert formats("--no-pack-weights") == ({"bfloat16"}, [], "bfloat16")
    assert formats("--quantize=int4", "--kv-cache-dtype=int8") == ({"int4/128+offsets", "bfloat16"}, [], "int8")
    settings = {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}
    write_config(tmp_path, quantization_config=settings)
    assert formats() == ({"fp8", "bfloat16"}, ["fp8 static"], "fp8")
    assert formats("--kv-cache-dtype=model")[2] == "bfloat16"


def test_inspect_what_cannot_be_served(bolide, tmp_path):
    assert "config.json" in bolide.error("inspect", tmp_path)
    write_config(tmp_path, architectures=["WombatForCausalLM"], model_type="wombat")
    assert re.search(r"Problem .*ombat", bolide("inspect", tmp_path, status=1).stdout)
    assert not json.loads(bolide("inspect", tmp_path, "--json", status=1).stdout)["can_be_served"]
