"""Published tokenizers give the ids and the text that `tokenizers` gives."""

import json
import random

import pytest
from tokenizers import Tokenizer

SHARED = ["gte-small-wordpiece", "phi-2-bytelevel-bpe", "phi-3-mini-sp-bpe-bytefallback", "t5-small-unigram"]
HUB = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "FacebookAI/xlm-roberta-base",
]


@pytest.fixture(scope="module", params=SHARED + HUB)
def published(request):
    if request.param in SHARED:
        folder = request.getfixturevalue("public_data") / "tokenizers" / request.param
    else:
        folder = request.getfixturevalue("hub_model")(request.param, weights=False)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    return folder, reference


@pytest.fixture(scope="module")
def corpus(public_data):
    """Every prompt, and every text file but the vocabularies themselves."""
    paths = [path for path in sorted(public_data.rglob("*")) if path.is_file() and "legacy-models" not in path.parts]
    texts = [path.read_bytes().decode() for path in paths if path.name != "tokenizer.json"]
    for line in (public_data / "prompts/spec_bench_question.jsonl").read_text().splitlines():
        texts += json.loads(line)["turns"]
    return texts


def test_public_data(tool, published, corpus):
    folder, reference = published
    tool.load(folder)
    sequences = tool.assert_encodes_like(reference, corpus)
    tool.assert_decodes_like(reference, sequences[::8])


def test_hard_texts(tool, published, hard_texts):
    folder, reference = published
    facts = tool.load(folder)
    added = sorted([id, token.content, token.special] for id, token in reference.get_added_tokens_decoder().items())
    assert (facts["size"], facts["added"]) == (reference.get_vocab_size(), added)

    texts = hard_texts(1500, [content for _, content, _ in added])
    sequences = tool.assert_encodes_like(reference, texts)
    tool.assert_encodes_like(reference, texts[-100:], special=False)
    rng = random.Random(0)
    noise = [[rng.randrange(rng.choice([400, facts["size"] + 50])) for _ in range(8)] for _ in range(500)]
    tool.assert_decodes_like(reference, sequences + noise)


def test_control_tokens_in_literal_text_stay_text(tool, published):
    folder, reference = published
    facts = tool.load(folder)
    names = {id: content for id, content, special in facts["added"] if special and "unk" not in content.lower()}
    text = " and ".join(names.values())
    assert set(names) <= set(tool.encode(text, special=False))
    ids = tool.encode(text, special=False, literal=[[0, len(text.encode())]])
    assert ids and not set(names) & set(ids)
