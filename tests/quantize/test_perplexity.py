import shutil

import pytest
import torch
from quantize.fixtures import WORDS, make_model, windows_of, write_tokenizer
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM


@torch.no_grad()
def predictions(folder, windows):
    """The log-probabilities at each position that has a successor, and the perplexity, from transformers."""
    model = AutoModelForCausalLM.from_pretrained(folder)
    outputs = [model(window, labels=window) for window in windows]
    logprobs = torch.cat([output.logits[0, :-1].double().log_softmax(-1) for output in outputs])
    surprise = sum(output.loss.double() * (output.logits.shape[1] - 1) for output in outputs)
    return logprobs, (surprise / len(logprobs)).exp().item()


def changed_copy(model, folder, change):
    shutil.copytree(model, folder)
    tensors = load_file(model / "model.safetensors")
    save_file({name: change(tensor) for name, tensor in tensors.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(("context", "count"), [(512, 3), (300, 2), (2, 5)])
def test_figures_match_transformers(perplexity, model, text, tmp_path, context, count):
    torch.manual_seed(1)
    other = changed_copy(model, tmp_path / "other", lambda tensor: tensor * (1 + 0.1 * torch.randn_like(tensor)))
    windows = windows_of(model, text, context)[:count]
    (ours, expected), (reference, expected_reference) = predictions(other, windows), predictions(model, windows)

    found = perplexity(other, text, "--against", model, "--context", context, "--max-windows", count)
    assert (found["windows"], found["tokens"]) == (count, len(ours))
    assert found["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert found["against"] == {
        "model": str(model),
        "perplexity": pytest.approx(expected_reference, rel=1e-4),
        "kl_divergence": pytest.approx((reference.exp() * (reference - ours)).sum(1).mean().item(), rel=1e-3),
        "top1_agreement": pytest.approx((ours.argmax(1) == reference.argmax(1)).double().mean().item(), abs=2e-3),
    }


def test_engine_flags_apply_to_the_first_model_only(perplexity, model, text):
    same = perplexity(model, text, "--against", model, "--max-step-tokens", 37)
    assert same["against"]["kl_divergence"] < 1e-7
    for flags in (["--dtype", "bfloat16"], ["--quantize", "int4"], ["--kv-cache-dtype", "fp8"]):
        found = perplexity(model, text, "--against", model, *flags)["against"]
        assert found["kl_divergence"] > 1e-6
        assert found["perplexity"] == pytest.approx(same["perplexity"], rel=1e-5)


def test_a_byte_order_mark_and_crlf_change_nothing(bolide, model, text, tmp_path):
    windows_text = tmp_path / "windows.txt"
    windows_text.write_bytes(b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    clean = bolide("perplexity", model, text)
    assert "1200 predicted, in 3 windows" in clean.stdout and "scoring: 100%" in clean.stderr
    assert bolide("perplexity", model, windows_text).stdout == clean.stdout
    assert "in 1 window of" in bolide("perplexity", model, text, "--max-windows", 1).stdout


def test_other_tokenizations_are_refused(bolide, model, text, tmp_path):
    renumbered = shutil.copytree(model, tmp_path / "renumbered")
    write_tokenizer(renumbered, WORDS[::-1])
    assert "tokenize differently" in bolide.error("perplexity", model, text, "--against", renumbered)
    larger = make_model(tmp_path / "larger", vocab_size=600)
    assert "523 and 600 tokens" in bolide.error("perplexity", model, text, "--against", larger)


def test_refusals(bolide, model, text, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "latin1").write_bytes(b"w1 caf\xe9 w2")
    assert "2 tokens or more" in bolide.error("perplexity", model, tmp_path / "empty")
    assert "UTF-8" in bolide.error("perplexity", model, tmp_path / "latin1")
    assert "No such file" in bolide.error("perplexity", model, tmp_path / "missing")
    assert "Is a directory" in bolide.error("perplexity", model, tmp_path)
    assert "512" in bolide.error("perplexity", model, text, "--context", 513)
    assert "from 2 to 100" in bolide.error("perplexity", model, text, "--max-context", 100)
    broken = changed_copy(model, tmp_path / "broken", lambda tensor: tensor * float("nan"))
    assert "not finite" in bolide.error("perplexity", broken, text)
    assert "tokenizer gives the id" in bolide.error("perplexity", make_model(tmp_path / "small", vocab_size=99), text)
