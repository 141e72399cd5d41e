"""Where a model's files may come from, and what is refused before its weights are downloaded."""

import json

import pytest
from server.harness import TINY_LLAMA, write_config
from weights.hub.mock_hub import REPOSITORY, MockHub

INDEX = "model.safetensors.index.json"
ESCAPE = "leads out of the model's folder"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = MockHub()
    for name in "HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_ENDPOINT", hub.url(hub.front))
    yield hub
    hub.close()


@pytest.mark.parametrize(
    "changes, words, downloads",
    [
        ({"architectures": ["WombatForCausalLM"], "model_type": "wombat"}, "Wombat", 0),
        ({"rope_scaling": {"rope_type": "wombat"}}, "wombat", 0),
        ({"hidden_size": 16384, "num_attention_heads": 128, "num_hidden_layers": 1000}, "the model needs", 0),
        ({}, "model.safetensors", 1),
    ],
)
def test_weights_are_downloaded_only_for_a_model_that_can_run(bolide, hub, changes, words, downloads):
    hub.publish({"config.json": json.dumps(TINY_LLAMA | changes).encode(), "model.safetensors": b"damaged"})
    assert words in bolide.error("generate", REPOSITORY, "--device", "cpu", "--prompt", "Hi")
    assert len(hub.downloads()) == downloads


def link(path, target):
    """The target is an empty safetensors file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes((2).to_bytes(8, "little") + b"{}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("name", ["model.safetensors", "parts/one", "chat_template.jinja", "tokenizer.json"])
def test_a_link_may_not_lead_out_of_the_model(bolide, tmp_path, name):
    folder = tmp_path / "model"
    link(folder / name, tmp_path / "model-private/file")
    (write_config(folder) / INDEX).write_text('{"weight_map": {"a": "parts/one"}}')
    message = bolide.error("generate", folder, "--prompt", "Hi")
    assert name in message and ESCAPE in message


@pytest.mark.parametrize(
    "target, allowed",
    [("models--a--b/blobs/1", True), ("blobs/12/1", True), ("models--a--c/blobs/1", False), ("token", False)],
)
def test_links_in_the_hub_cache(bolide, tmp_path, target, allowed):
    snapshot = tmp_path / "models--a--b/snapshots/1"
    link(snapshot / "model.safetensors", tmp_path / target)
    (tmp_path / "shortcut").symlink_to(write_config(snapshot))
    message = bolide.error("generate", tmp_path / "shortcut", "--prompt", "Hi")
    assert ("not among the 0 tensors" if allowed else ESCAPE) in message
