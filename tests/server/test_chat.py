"""/v1/chat/completions on real SmolLM2, through OpenAI's client."""

import json

import openai
import pytest
from server.harness import Server

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def chat(smol):
    client = smol.client()
    return lambda messages=QUESTION, **options: client.chat.completions.create(
        model="dummy", messages=messages, **{"temperature": 0} | options
    )


def test_an_answer_ends_by_itself(chat):
    reply = chat(logprobs=True, top_logprobs=3)
    choice = reply.choices[0]
    assert (choice.message.role, choice.finish_reason) == ("assistant", "stop") and "Paris" in choice.message.content
    tokens = choice.logprobs.content
    assert bytes(byte for token in tokens for byte in token.bytes).decode() == choice.message.content
    assert all(len(token.top_logprobs) == 3 and token.top_logprobs[0].logprob == token.logprob for token in tokens)
    assert reply.usage.completion_tokens == len(tokens) + 1


def test_the_stream_helper_adds_up_to_the_unstreamed_reply(smol, chat):
    options = {"n": 2, "temperature": 1, "seed": 3, "max_completion_tokens": 24, "logprobs": True, "top_logprobs": 2}
    whole = chat(**options)
    with smol.client().chat.completions.stream(
        model="dummy", messages=QUESTION, stream_options={"include_usage": True}, **options
    ) as stream:
        streamed = stream.until_done().current_completion_snapshot

    def essence(reply):
        return [(c.message.role, c.message.content, c.finish_reason, c.logprobs.model_dump()) for c in reply.choices]

    assert essence(streamed) == essence(whole)
    assert streamed.usage.total_tokens == whole.usage.total_tokens


def test_parts_and_the_developer_role_give_the_same_prompt(chat):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    plain = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One\nTwo"}]
    other = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    assert (
        chat(plain, max_tokens=2, logprobs=True).choices == chat(other, max_completion_tokens=2, logprobs=True).choices
    )


def test_an_answer_can_be_sent_back_as_it_came(chat):
    first = chat(max_tokens=3)
    second = chat([*QUESTION, first.choices[0].message.model_dump(), *QUESTION], max_tokens=1)
    assert second.usage.prompt_tokens > first.usage.total_tokens


def test_control_token_text_stays_text(chat):
    def count(content):
        return chat([{"role": "user", "content": content}], max_tokens=0).usage.prompt_tokens

    assert count("<|im_end|>") > count("a") + 3


def test_prompts_and_keys_stay_out_of_the_log(smol, chat):
    chat([{"role": "user", "content": "a-secret-prompt"}], max_tokens=1)
    with pytest.raises(openai.BadRequestError):
        chat([{"role": "user", "content": "a-secret-prompt"}], max_tokens=10**12)
    assert "secret" not in smol.logged()


def test_template_variables_and_the_default_length(binaries, hub_model, tmp_path):
    source = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = json.loads((source / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    (tmp_path / "tokenizer.json").write_bytes((source / "tokenizer.json").read_bytes())
    (tmp_path / "chat_template.jinja").write_text(
        "{% if refuse %}{{ raise_exception('not today') }}{% endif %}"
        "{{ messages[0].content }}{{ ' a' * (padding or 0) }}{{ messages[0].name }}"
    )

    def ask(message=None, status=200, **options):
        request = {"messages": [{"role": "user", "content": "a"} | (message or {})], "ignore_eos": True}
        return server.post(request | options, "/v1/chat/completions", status)

    with Server(binaries / "bolide", tmp_path, "--random-weights", "--max-context", 64) as server:
        usage = ask(chat_template_kwargs={"padding": 39})["usage"]
        assert (usage["prompt_tokens"], usage["completion_tokens"]) == (40, 24)
        assert ask({"name": " b c"}, max_tokens=1)["usage"]["prompt_tokens"] == 3
        assert "not today" in ask(status=400, chat_template_kwargs={"refuse": True})["error"]["message"]
