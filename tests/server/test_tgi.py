"""TGI's routes on real GPT-2, through the text-generation and huggingface_hub clients."""

import asyncio
import json

import pytest
import text_generation
from huggingface_hub import InferenceClient
from huggingface_hub.errors import OverloadedError, ValidationError
from server.answers import CUTS, user
from server.harness import Server, write_config
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

pytestmark = pytest.mark.filterwarnings("ignore:The `dict` method")

PROMPT = "The capital of France is"
GREEDY = " the capital of the French Republic"
COLOURS = ("red green blue " * 6).strip()
TURN = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nHello! How can I help you"


@pytest.fixture(scope="module")
def client(gpt2):
    return text_generation.Client(gpt2.url, timeout=120)


def generate(server, inputs=PROMPT, path="/generate", status=200, **parameters):
    return server.post({"inputs": inputs, "parameters": {"max_new_tokens": 6} | parameters}, path, status)


def test_details(client):
    reply = client.generate(PROMPT, max_new_tokens=6, decoder_input_details=True, top_n_tokens=3)
    details = reply.details
    assert reply.generated_text == GREEDY == "".join(token.text for token in details.tokens)
    assert (details.finish_reason, details.generated_tokens, details.seed) == ("length", 6, None)
    assert "".join(token.text for token in details.prefill) == PROMPT
    assert [token.logprob is None for token in details.prefill] == [True, False, False, False, False]
    assert [top[0] for top in details.top_tokens] == details.tokens and {len(top) for top in details.top_tokens} == {3}


@pytest.mark.parametrize(
    "prompt, options",
    [
        ("鬱 🦩鬱 🦩鬱 🦩", {"max_new_tokens": 13, "top_n_tokens": 2}),
        (COLOURS, {"stop_sequences": ["een bl"], "return_full_text": True}),
        (PROMPT, {"do_sample": True, "seed": 2**63 + 5, "max_new_tokens": 6}),
    ],
)
def test_streamed_equals_unstreamed(client, prompt, options):
    whole = client.generate(prompt, **options)
    *events, last = stream = list(client.generate_stream(prompt, **options))
    assert [event.token for event in stream] == whole.details.tokens
    assert [event.top_tokens for event in stream] == (whole.details.top_tokens or [None] * len(stream))
    assert all(event.generated_text is None and event.details is None for event in events)
    prefix = prompt * options.get("return_full_text", False)
    assert last.generated_text == whole.generated_text == prefix + "".join(event.token.text for event in stream)
    assert last.details.model_dump().items() <= whole.details.model_dump().items()


@pytest.mark.parametrize("cut", CUTS)
def test_an_event_holds_one_token_however_many_a_step_gives(scripted, cut):
    events = generate(scripted, "aé🦩", "/generate_stream", max_new_tokens=7, details=True, **cut)
    assert [event["token"]["text"] for event in events] == ["a", "", "é", "", "", "", "🦩"]
    assert [event["index"] for event in events] == [1, 2, 3, 4, 5, 6, 7] and events[-1]["details"]["input_length"] == 7


def test_the_asynchronous_client(gpt2):
    async def both():
        client = text_generation.AsyncClient(gpt2.url, timeout=120)
        events = [event async for event in client.generate_stream(PROMPT, max_new_tokens=6)]
        return events[-1].generated_text, (await client.generate(PROMPT, max_new_tokens=6)).generated_text

    assert asyncio.run(both()) == (GREEDY, GREEDY)


def test_the_hubs_client(gpt2):
    client = InferenceClient(base_url=gpt2.url, provider="hf-inference")
    assert client.text_generation(PROMPT, max_new_tokens=6) == PROMPT + GREEDY
    assert "".join(client.text_generation(PROMPT, max_new_tokens=6, stream=True)) == GREEDY
    reply = client.text_generation(PROMPT, max_new_tokens=6, details=True, return_full_text=False)
    assert (reply.generated_text, reply.details.finish_reason) == (GREEDY, "length")
    assert client.get_endpoint_info(model=gpt2.url)["max_total_tokens"] == 1024 and client.health_check(gpt2.url)


def test_chat_through_both_clients(smol):
    question = user("What is the capital of France?")
    hub = InferenceClient(base_url=smol.url)
    answer = hub.chat_completion(question, temperature=0, max_tokens=8).choices[0].message.content
    chunks = hub.chat_completion(question, temperature=0, max_tokens=8, stream=True)
    assert "Paris" in answer and "".join(chunk.choices[0].delta.content for chunk in chunks) == answer
    older = text_generation.Client(smol.url, timeout=120).chat(question, temperature=0, max_tokens=8)
    assert older.choices[0].message.content == answer


def test_the_stop_string_stays_in_the_text(client):
    reply = client.generate(COLOURS, stop_sequences=["een bl", "1", "2", "3", "4"])
    assert (reply.generated_text, reply.details.finish_reason) == (" red green bl", "stop_sequence")


def test_the_end_of_sequence_is_a_special_token(smol):
    reply = generate(smol, TURN, details=True)
    assert (reply["generated_text"], reply["details"]["finish_reason"]) == (" today?", "eos_token")
    assert [(token["text"], token["special"]) for token in reply["details"]["tokens"][-2:]] == [
        ("?", False),
        ("<|im_end|>", True),
    ]


def test_tokens_add_up_to_a_text_that_keeps_special_ones(smol):
    parameters = {"max_new_tokens": 4, "skip_special_tokens": False, "ignore_eos": True, "details": True}
    request = {"inputs": "<|im_start|>user\nHi<|im_end|>\n", "parameters": parameters}
    whole = smol.post(request, "/generate")
    for tokens in (whole["details"]["tokens"], [event["token"] for event in smol.post(request, "/generate_stream")]):
        assert tokens[0]["special"] and "".join(token["text"] for token in tokens) == whole["generated_text"]


def test_the_tokenizers_replies_are_limited(binaries):
    with Server(binaries / "bolide_scripted", 100, "--max-unread-bytes", 1000) as server:
        assert len(server.post({"inputs": "a" * 10}, "/tokenize")) == 10
        for path, request in {"/tokenize": {"inputs": "a" * 100}, "/detokenize": {"tokens": [97] * 1001}}.items():
            assert "limit of 1000 bytes" in server.post(request, path, 422)["error"]


def test_what_turns_sampling_on(tiny_text):
    def seed(**parameters):
        return generate(tiny_text, details=True, **parameters)["details"]["seed"]

    assert seed() is seed(seed=3) is seed(temperature=1, top_p=1) is seed(do_sample=True, temperature=0) is None
    assert seed(seed=3, do_sample=True) == seed(seed=3, temperature=0.5) == seed(seed=3, top_k=5) == 3
    first, second = (tiny_text.post({"inputs": PROMPT}, "/generate") for _ in range(2))
    assert first != second


def test_the_reported_seed_repeats_the_text(client):
    first = client.generate(PROMPT, do_sample=True, max_new_tokens=6)
    assert client.generate(PROMPT, do_sample=True, max_new_tokens=6, seed=first.details.seed) == first


def test_best_of_picks_the_highest_mean_and_lists_the_rest(client):
    reply = client.generate(PROMPT, do_sample=True, best_of=3, max_new_tokens=4)
    candidates = [reply.details, *reply.details.best_of_sequences]
    means = [sum(token.logprob for token in one.tokens) / len(one.tokens) for one in candidates]
    assert len({one.seed for one in candidates}) == 3 and means[0] == max(means)
    assert reply.generated_text == "".join(token.text for token in reply.details.tokens if not token.special)


def test_truncate_keeps_the_end(client):
    reply = client.generate("Hello.\n" + PROMPT, truncate=5, max_new_tokens=6, decoder_input_details=True)
    assert (reply.generated_text, len(reply.details.prefill)) == (GREEDY, 5)


def test_the_length_is_the_room_left_unless_a_small_one_is_asked_for(tiny_text):
    for length in (None, 5000):
        reply = generate(tiny_text, max_new_tokens=length, details=True, ignore_eos=True)
        assert reply["details"]["generated_tokens"] == 64 - 5
    assert "maximum context length is 64" in generate(tiny_text, max_new_tokens=60, status=422)["error"]


def test_headers(gpt2):
    request = {"inputs": "Café au lait", "parameters": {"max_new_tokens": 2}}
    headers = gpt2.request("POST", "/generate", request).headers
    counts = [headers[f"x-{name}"] for name in ("compute-characters", "prompt-tokens", "generated-tokens")]
    assert counts == ["12", "6", "2"] and headers["x-compute-type"] == "cpu"
    total, *parts = (int(headers[f"x-{name}-time"]) for name in ("total", "validation", "queue", "inference"))
    assert total - 3 <= sum(parts) <= total == pytest.approx(float(headers["x-compute-time"]) * 1000, abs=1.1)
    assert int(headers["x-time-per-token"]) == parts[-1] // 2
    headers = gpt2.request("POST", "/generate_stream", request).headers
    assert (headers["x-compute-characters"], headers["x-accel-buffering"]) == ("12", "no")


@pytest.mark.parametrize(
    "path, change, words",
    [
        ("/generate", {"inputs": ""}, "'inputs' cannot be empty"),
        ("/generate", {"max_new_tokens": 0}, "'parameters.max_new_tokens'"),
        ("/generate", {"best_of": 2}, "needs sampling"),
        ("/generate", {"truncate": 0}, "truncate"),
        ("/generate", {"adapter_id": "absent"}, "absent"),
        ("/generate", {"never_heard_of": 1}, "'parameters.never_heard_of' is not supported"),
        ("/generate_stream", {"best_of": 2, "do_sample": True}, "when streaming"),
        ("/generate_stream", {"decoder_input_details": True}, "when streaming"),
        ("/generate_stream", {"top_p": 2}, "top_p"),
    ],
)
def test_a_mistake_is_a_validation_error(tiny_text, path, change, words):
    error = generate(tiny_text, path=path, status=422, **change)
    assert error["error_type"] == "validation" and error["error"].startswith("Input validation error: ")
    assert words in error["error"]


def test_clients_know_the_errors(scripted):
    hub, older = InferenceClient(base_url=scripted.url), text_generation.Client(scripted.url)
    with pytest.raises(ValidationError, match="top_n_tokens"):
        list(hub.text_generation("a", top_n_tokens=21, stream=True))
    with pytest.raises(OverloadedError):
        hub.text_generation("<queue full>")
    with pytest.raises(text_generation.errors.OverloadedError):
        list(older.generate_stream("<queue full>"))
    with pytest.raises(text_generation.errors.GenerationError):
        older.generate("<not finite>")
    assert generate(scripted, "<not finite>", status=424)["error_type"] == "generation"
    assert generate(scripted, "<not finite>", "/generate_stream")[-1]["error_type"] == "generation"


def test_invocations_go_by_the_shape_of_the_body(scripted):
    def invoke(status=200, **body):
        return scripted.post(body, "/invocations", status)

    assert invoke(inputs="ab", parameters={"return_full_text": False}) == [{"generated_text": "ab"}]
    assert invoke(inputs="ab", stream=True)[-1]["generated_text"] == "abab"
    assert invoke(prompt="ab", max_tokens=2)["choices"][0]["text"] == "ab"
    assert invoke(messages=user("ab"))["choices"][0]["message"]["content"] == "ab"
    assert invoke(400, messages=[])["error"]["param"] == "messages" and "inputs" in invoke(422)["error"]


@pytest.mark.parametrize("text", [PROMPT, " two  spaces\n\n", "Café 鬱 🦩!", "a<|endoftext|> b"])
def test_tokens_are_where_the_tokenizers_library_puts_them(gpt2, hub_model, text):
    expected = Tokenizer.from_file(str(hub_model("openai-community/gpt2") / "tokenizer.json")).encode(text)
    spans = [
        (len(text[:start].encode()), len(text[:stop].encode()), text[start:stop]) for start, stop in expected.offsets
    ]
    tokens = gpt2.post({"inputs": text}, "/tokenize")
    assert [token["id"] for token in tokens] == expected.ids
    assert [(token["start"], token["stop"], token["text"]) for token in tokens] == spans
    assert gpt2.post({"inputs": text, "parameters": {"truncate": 2}}, "/tokenize") == tokens[-2:]
    assert gpt2.post({"prompt": text}, "/tokenize")["tokens"] == expected.ids
    assert gpt2.post({"tokens": expected.ids}, "/detokenize") == {"prompt": text}


def test_tokens_that_the_tokenizer_adds_or_changes(binaries, tmp_path):
    tokenizer = Tokenizer(models.Unigram([(piece, -1) for piece in ["<s>", "▁one", "▁two", "▁fi", "ve"]], 0))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "<s>"}')
    with Server(binaries / "bolide", write_config(tmp_path), "--random-weights", "--max-context", 64) as server:
        tokens = server.post({"inputs": "one ﬁve two"}, "/tokenize")
        assert [token["text"] for token in tokens] == ["", "one", "", "ve", " two"]
        assert server.post({"prompt": "one", "add_special_tokens": False}, "/tokenize")["tokens"] == [1]
        assert server.post({"tokens": [0, 1], "skip_special_tokens": True}, "/detokenize") == {"prompt": "one"}
        assert "512" in server.post({"tokens": [512]}, "/detokenize", 422)["error"]
        assert json.loads(server.request("GET", "/tokenizer_info").body) == {"bos_token": "<s>", "eos_token": None}


def test_chat_tokenize_gives_the_prompt_of_a_chat(smol):
    request = {"messages": user("Hello"), "max_tokens": 0}
    reply = smol.post(request, "/chat_tokenize")
    assert reply["templated_text"].endswith("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n")
    assert "".join(token["text"] for token in reply["tokenize_response"]) == reply["templated_text"]
    count = smol.post(request, "/v1/chat/completions")["usage"]["prompt_tokens"]
    assert len(reply["tokenize_response"]) == smol.post(request, "/tokenize")["count"] == count
