"""Loading and unloading adapters while serving."""

import json

import numpy
import pytest
from safetensors.numpy import save_file
from server.harness import Server, events_of, raw_post, read_reply, write_config

REQUEST = {"prompt": [*range(150)], "max_tokens": 1, "temperature": 0, "logprobs": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("adapter") for _ in range(2)]
    random = numpy.random.default_rng(1)
    for folder in folders:
        (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 8, "lora_alpha": 16}))
        name = "base_model.model.model.layers.0.self_attn.v_proj.lora_{}.weight"
        shapes = {"A": (8, 128), "B": (64, 8)}
        tensors = {name.format(part): random.standard_normal(shape, numpy.float32) for part, shape in shapes.items()}
        save_file(tensors, folder / "adapter_model.safetensors")
    return [str(folder) for folder in folders]


@pytest.fixture(scope="module")
def server(binaries, adapters, tmp_path_factory):
    flags = ["--random-weights", "--device", "cpu", "--threads", 1, "--served-model-name", "base"]
    variables = {"ADMIN_KEY": "admin", "LORA_ADAPTERS": f"first={adapters[0]}, second={adapters[1]}"}
    with Server(binaries / "bolide", write_config(tmp_path_factory.mktemp("base")), *flags, variables=variables) as one:
        yield one


def change(server, verb, status=200, key="admin", **fields):
    reply = server.request("POST", f"/v1/{verb}_lora_adapter", fields, {"Authorization": f"Bearer {key}"})
    assert reply.status == status, reply.body
    return reply.body.decode()


def logprob(server, name):
    reply = server.post(REQUEST | {"model": name})
    assert reply["model"] == name
    return reply["choices"][0]["logprobs"]["token_logprobs"][0]


def test_adapter_id_chooses_as_model_does(server):
    by_id = server.post(REQUEST | {"adapter_id": "second"})
    assert (by_id["model"], by_id["choices"]) == ("second", server.post(REQUEST | {"model": "second"})["choices"])
    assert server.post(REQUEST | {"adapter_id": "third"}, status=404)["error"]["param"] == "adapter_id"


def test_load_replace_and_unload(server, adapters):
    base, first, second = (logprob(server, name) for name in ("base", "first", "second"))
    assert len({base, first, second}) == 3
    assert json.loads(change(server, "load", lora_name="new", lora_path=adapters[0]))["rank"] == 8
    assert logprob(server, "new") == first
    listed = json.loads(server.request("GET", "/v1/models").body)["data"]
    assert [model["id"] for model in listed] == ["base", "first", "new", "second"]
    ((_, most, running, _),) = (name for name in server.metrics() if name[0] == "vllm:lora_requests_info")
    assert int(most) >= 3 and running == "first,new,second"

    assert "load_inplace" in change(server, "load", 400, lora_name="new", lora_path=adapters[1])
    change(server, "load", lora_name="new", lora_path=adapters[1], load_inplace=True)
    assert logprob(server, "new") == second

    with server.connect(raw_post(REQUEST | {"model": "new", "max_tokens": 300, "stream": True})) as stream:
        reply = read_reply(stream)
        change(server, "unload", lora_name="new")
        assert events_of(reply.read())[-1] == "[DONE]"
    server.post(REQUEST | {"model": "new"}, status=404)
    change(server, "unload", 404, lora_name="new")
    assert logprob(server, "base") == base


def test_refusals(server, adapters, tmp_path):
    change(server, "load", 401, "wrong", lora_name="a", lora_path=adapters[0])
    change(server, "unload", 401, "", lora_name="first")
    assert "cannot be loaded" in change(server, "load", 400, lora_name="a", lora_path=str(tmp_path))
    assert "taken by a model" in change(server, "load", 400, lora_name="base", lora_path=adapters[0])
    assert "commas" in change(server, "load", 400, lora_name="a,b", lora_path=adapters[0])
