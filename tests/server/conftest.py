import pytest
from server.harness import Server, write_config


@pytest.fixture(scope="package")
def scripted(binaries):
    """A server without a model, which repeats each prompt a byte every 100 microseconds."""
    with Server(binaries / "bolide_scripted", 100) as server:
        yield server


@pytest.fixture(scope="package")
def tiny(binaries, tmp_path_factory):
    """Random weights, no tokenizer and a context of 64."""
    folder = write_config(tmp_path_factory.mktemp("tiny"))
    with Server(binaries / "bolide", folder, "--random-weights", "--max-context", 64, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="package")
def gpt2(binaries, hub_model):
    folder = hub_model("openai-community/gpt2")
    with Server(binaries / "bolide", folder, "--device", "cpu", "--served-model-name", "gpt2") as server:
        yield server


@pytest.fixture(scope="package")
def smol(binaries, hub_model):
    with Server(binaries / "bolide", hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), "--device", "cpu") as server:
        yield server
