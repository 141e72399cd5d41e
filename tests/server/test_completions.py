"""/v1/completions on real GPT-2, through OpenAI's client."""

import math

import openai
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

PROMPT = "The capital of France is"
IDS = [464, 3139, 286, 4881, 318]
COLOURS = "red green blue red green blue red green blue "


@pytest.fixture(scope="module")
def complete(gpt2):
    client = gpt2.client()
    return lambda prompt=PROMPT, **options: client.completions.create(
        model="gpt2", prompt=prompt, **{"temperature": 0, "max_tokens": 6} | options
    )


def joined(chunks):
    """The choices that a stream adds up to."""
    choices = {}
    for part in (choice.model_dump() for chunk in chunks for choice in chunk.choices):
        whole = choices.setdefault(part["index"], part)
        if whole is not part:
            assert whole["finish_reason"] is None
            whole["text"] += part["text"]
            whole["finish_reason"] = part["finish_reason"]
            for name, values in (part["logprobs"] or {}).items():
                whole["logprobs"][name] += values
    return [choices[index] for index in sorted(choices)]


def test_text_and_ids_give_the_same_answer(complete):
    reply = complete()
    assert reply.choices[0].text == " the capital of the French Republic"
    assert (reply.model, reply.choices[0].finish_reason) == ("gpt2", "length")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (5, 6, 11)
    assert complete(IDS).choices == reply.choices


def test_a_batch_gives_one_choice_a_prompt_and_copy(complete):
    reply = complete([PROMPT, COLOURS], n=2)
    alone = [complete(prompt) for prompt in (PROMPT, COLOURS)]
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    assert [choice.text for choice in reply.choices] == [one.choices[0].text for one in alone for _ in range(2)]
    assert reply.usage.prompt_tokens == sum(one.usage.prompt_tokens for one in alone)
    assert reply.usage.completion_tokens == 24


@pytest.mark.parametrize(
    "options",
    [
        {"prompt": "鬱 🦩鬱 🦩鬱 🦩", "max_tokens": 14, "logprobs": 2},
        {"prompt": [IDS, IDS[:2]], "echo": True, "logprobs": 1},
        {"temperature": 1.2, "seed": 5, "n": 3, "top_p": 0.9, "extra_body": {"top_k": 40}},
        {"stop": ["of the Fr", "never"], "logprobs": 0},
        {"echo": True, "max_tokens": 0, "logprobs": 1},
    ],
)
def test_streamed_equals_unstreamed(complete, options):
    whole = complete(**options)
    chunks = list(complete(**options, stream=True, stream_options={"include_usage": True}))
    assert joined(chunks) == [choice.model_dump() for choice in whole.choices]
    assert chunks[-1].choices == [] and chunks[-1].usage.total_tokens == whole.usage.total_tokens
    assert all(chunk.usage is None and chunk.id == chunks[-1].id for chunk in chunks[:-1])


def test_a_stop_string_across_tokens_leaks_nothing(complete):
    options = {"prompt": (COLOURS * 2).strip(), "stop": "een bl"}
    choice = complete(**options).choices[0]
    assert (choice.text, choice.finish_reason) == (" red gr", "stop")
    assert joined(complete(**options, stream=True))[0]["text"] == " red gr"


def test_scoring_as_the_evaluation_harness_does(complete):
    choice = complete([IDS], echo=True, logprobs=1, max_tokens=1, seed=1234).choices[0]
    logprobs = choice.logprobs
    assert choice.text == PROMPT + " the" == "".join(logprobs.tokens)
    assert logprobs.text_offset == [0, 3, 11, 14, 21, 24]
    assert logprobs.token_logprobs[0] is None and logprobs.top_logprobs[0] is None
    rows = list(zip(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs, strict=True))[1:]
    assert all(top[token] == logprob for token, logprob, top in rows)
    assert [logprob == max(top.values()) for _, logprob, top in rows] == [False, True, False, False, True]
    scored = complete(IDS, echo=True, logprobs=1, max_tokens=0)
    assert scored.choices[0].logprobs.token_logprobs == logprobs.token_logprobs[:-1]
    assert (scored.choices[0].text, scored.usage.completion_tokens) == (PROMPT, 0)


def test_logprobs_are_the_models_own_whatever_the_sampling(complete):
    plain = complete(max_tokens=1, logprobs=5).choices[0].logprobs
    narrow = complete(max_tokens=1, logprobs=5, temperature=0.3, extra_body={"top_k": 1}).choices[0].logprobs
    assert narrow == plain and len(plain.top_logprobs[0]) == 5
    assert 0 < sum(map(math.exp, plain.top_logprobs[0].values())) < 0.5


def test_the_end_of_sequence_is_scored_and_can_be_ignored(smol):
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\nHello! How can I help you today?"
    request = {"prompt": prompt, "temperature": 0, "max_tokens": 3, "logprobs": 1}
    (choice,) = smol.post(request)["choices"]
    assert (choice["text"], choice["finish_reason"], choice["logprobs"]["tokens"]) == ("", "stop", ["<|im_end|>"])
    assert smol.post(request | {"ignore_eos": True})["usage"]["completion_tokens"] == 3


def test_a_seed_repeats_and_copies_differ(complete):
    def sample(seed):
        return [choice.text for choice in complete(temperature=1, seed=seed, n=3).choices]

    assert sample(-7) == sample(-7) != sample(2**63 + 5)
    assert len(set(sample(-7))) == 3


@pytest.mark.parametrize("options", [{"temperature": 1e-9}, {"top_p": 1e-9}, {"top_p": 0}])
def test_tiny_sampling_values_act_as_greedy(complete, options):
    assert complete(**{"temperature": 1} | options).choices == complete().choices


def test_a_repeated_prefix_is_reported_as_cached(complete):
    prompt = list(range(1000, 1150))
    cached = [complete(prompt, max_tokens=1).usage.prompt_tokens_details.cached_tokens for _ in range(2)]
    assert cached[0] == 0 and 64 <= cached[1] < 150


def test_a_model_is_found_by_a_name_with_slashes(tiny):
    (model,) = tiny.client().models.list()
    assert "/" in model.id and tiny.client().models.retrieve(model.id) == model


def test_usage_may_come_with_every_event(complete):
    chunks = complete(max_tokens=3, stream=True, stream_options={"continuous_usage_stats": True})
    counts = [chunk.usage.completion_tokens for chunk in chunks]
    assert counts == sorted(counts) and counts[-1] == 3


def test_models_and_chat_without_a_template(gpt2):
    assert [model.id for model in gpt2.client().models.list()] == ["gpt2"]
    with pytest.raises(openai.NotFoundError, match="gpt3"):
        gpt2.client().models.retrieve("gpt3")
    with pytest.raises(openai.BadRequestError, match="template"):
        gpt2.client().chat.completions.create(model="gpt2", messages=[{"role": "user", "content": "Hi"}])
