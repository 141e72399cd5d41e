import shutil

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


# It knows Hermes's tool calls and reasoning, and with `show` it tells what it was given.
TEMPLATE = (
    "{% if show %}{{ raise_exception('<<' + {'messages': messages, 'tools': tools, 'thinks': enable_thinking,"
    " 'effort': reasoning_effort or none}|tojson + '>>') }}{% endif %}"
    "{% if tools %}{{ tools|tojson }}{% endif %}"
    "{% for m in messages %}{{ m.role }}: "
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>{{ call.function|tojson }}</tool_call>{% endfor %}\n"
    "{% endfor %}assistant: "
)


def serve_with_text(binaries, hub_model, folder, context):
    """Random weights under GPT-2's tokenizer."""
    write_config(
        folder, vocab_size=50257, hidden_size=32, intermediate_size=32, num_hidden_layers=1, eos_token_id=50256
    )
    shutil.copy(hub_model("openai-community/gpt2") / "tokenizer.json", folder)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return Server(binaries / "bolide", folder, "--random-weights", "--max-context", context, "--threads", 1)


@pytest.fixture(scope="package")
def tiny_text(binaries, hub_model, tmp_path_factory):
    with serve_with_text(binaries, hub_model, tmp_path_factory.mktemp("text"), 64) as server:
        yield server


@pytest.fixture(scope="package")
def tiny_chat(binaries, hub_model, tmp_path_factory):
    with serve_with_text(binaries, hub_model, tmp_path_factory.mktemp("chat"), 2048) as server:
        yield server
