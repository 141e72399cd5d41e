import json

import pytest
from cli.conftest import runner
from parity.harness import DEVICE
from quantize.fixtures import make_model, write_text


@pytest.fixture(scope="session")
def bolide(binaries):
    return runner(binaries / "bolide")


@pytest.fixture(scope="session")
def perplexity(bolide):
    return lambda *arguments: json.loads(bolide("perplexity", *arguments, "--device", DEVICE, "--json").stdout)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("modèle"))


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text") / "téxt.txt", 1200)
