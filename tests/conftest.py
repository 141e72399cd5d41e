"""Fixtures that every Python test may use."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def binaries():
    """The folder that holds `bolide` and the test tools."""
    return Path(os.environ.get("BOLIDE_BIN", ROOT / "build/release/bin")).resolve()


@pytest.fixture(scope="session")
def public_data():
    """Other people's test data, which is not part of the project. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("BOLIDE_TEST_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("BOLIDE_TEST_DATA does not name a folder of public test data")
    return folder


@pytest.fixture(scope="session")
def hub_model():
    """Downloads a real model, with its weights unless told otherwise, and returns its folder."""
    from huggingface_hub import snapshot_download

    def download(name, weights=True):
        patterns = ["config.json", "generation_config.json", "tokenizer*.json", "special_tokens_map.json", "*.jinja"]
        return Path(snapshot_download(name, allow_patterns=patterns + ["model*.safetensors*"] * weights))

    return download
