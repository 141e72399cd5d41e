"""A vocabulary and a template in a GGUF file give what they give in Hugging Face's files."""

import json
import os
import random

import numpy as np
import pytest
from parity.configs import small_llama
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

gguf = pytest.importorskip("gguf")
from weights.gguf.writer import decoder_metadata, write  # noqa: E402

WORDS = "the quick Brown FOX camelCase don't I'LL 1 23 45678 3.14 ½ ... ?! // \" \\ café cafe\u0301 鬱 中文 🦩 привет"
FRAGMENTS = [
    *WORDS.split(),
    *[" "] * 8,
    *["  ", "     ", " " * 21, "\t", "\n", "\n\n", "\r\n", "\0", "\xa0"],
]
CONTRACTIONS, SPACES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"


def make_texts(extra=()):
    generator, parts = random.Random(0), [*FRAGMENTS, *extra]
    return ["", *parts, *("".join(generator.choices(parts, k=generator.randrange(1, 30))) for _ in range(400))]


def write_vocabulary(path, tokenizer, model, **metadata):
    """As llama.cpp's converter does. SentencePiece's scores follow from the order of the merges."""
    content = json.loads(tokenizer.to_str())
    merges = content["model"]["merges"]
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    added = {token["id"]: 3 if token["special"] else 4 for token in content["added_tokens"]}
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    types = [added.get(i, 6 if model == "llama" and token.startswith("<0x") else 1) for i, token in enumerate(tokens)]
    tokens, types = [*tokens, "[PAD]"], [*types, 5]
    lists = {"model": model, "tokens": tokens, "token_type": types}
    if model == "llama":
        lists["scores"] = [-float(ranks.get(token, 0)) for token in tokens]
    else:
        lists["merges"] = [" ".join(merge) for merge in merges]
    entries = {key if "." in key else f"tokenizer.ggml.{key}": value for key, value in (lists | metadata).items()}
    table = {"token_embd.weight": ("F32", np.ones((len(tokens), 1), "f"))}
    return write(path, "llama", decoder_metadata(small_llama()) | entries, table)[0]


def assert_same_text(read, file, reference):
    texts = make_texts(token.content for token in reference.get_added_tokens_decoder().values())
    for text, (ids, _, decoded) in zip(texts, read.prompts(file, [{"text": text} for text in texts]), strict=True):
        assert ids == reference.encode(text).ids, ascii(text)
        assert decoded == reference.decode(ids), ascii(text)


def trained(split, **settings):
    tokenizer = Tokenizer(models.BPE(**settings))
    stages = [pre_tokenizers.Split(Regex(split), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    # Trained without the split, so that there are merges for a wrong split to reach.
    tokenizer.pre_tokenizer, tokenizer.decoder = stages[1], decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(make_texts(), trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(stages)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>", "<|stop|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def test_llama3(read, tmp_path):
    tokenizer = trained(LLAMA3, ignore_merges=True)
    file = write_vocabulary(tmp_path / "a.gguf", tokenizer, "gpt2", pre="llama-bpe", add_bos_token=False)
    assert_same_text(read, file, tokenizer)
    tokenizer.post_processor = processors.TemplateProcessing("bos $A", special_tokens=[("bos", 900)])
    file = write_vocabulary(tmp_path / "b.gguf", tokenizer, "gpt2", pre="llama-bpe", bos_token_id=900, eos_token_id=903)
    assert_same_text(read, file, tokenizer)
    assert read("endings", file).split() == [b"901", b"902", b"903"]


def test_qwen2(read, tmp_path):
    tokenizer = trained(LLAMA3.replace("{1,3}", ""))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.post_processor = processors.TemplateProcessing("$A eos", special_tokens=[("eos", 901)])
    file = write_vocabulary(tmp_path / "m.gguf", tokenizer, "gpt2", pre="qwen2", eos_token_id=901, add_eos_token=True)
    assert_same_text(read, file, tokenizer)


def test_sentence_piece(read, tmp_path, public_data):
    content = json.loads((public_data / "tokenizers/phi-3-mini-sp-bpe-bytefallback/tokenizer.json").read_text())
    for token in content["added_tokens"]:
        token["rstrip"] = False  # GGUF has no place for this.
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    file = write_vocabulary(tmp_path / "m.gguf", tokenizer, "llama", bos_token_id=1, unknown_token_id=0)
    assert_same_text(read, file, tokenizer)


def test_named_templates(read, tmp_path):
    templates = {
        "tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
        "tokenizer.chat_template.tool_use": "{{ tools[0].name }}",
    }
    names = {"pre": "llama-bpe", "bos_token_id": 900, "eos_token_id": 902}
    file = write_vocabulary(tmp_path / "m.gguf", trained(LLAMA3), "gpt2", **names, **templates)
    chat = {"roles": ["user"], "contents": ["Hi"]}
    plain, with_tools = read.prompts(file, [chat, chat | {"tools": '[{"name": "f"}]'}])
    assert plain[1] == "<|begin_of_text|>Hi<|eot_id|>" and plain[0].count(900) == 1
    assert with_tools[1] == "f"
    with pytest.raises(read.Refused, match="no chat template"):
        read.prompts(write_vocabulary(tmp_path / "n.gguf", trained(LLAMA3), "gpt2", **names), [chat])


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="HF_HUB_OFFLINE is set")
@pytest.mark.parametrize(
    ("name", "pre"), [("openai-community/gpt2", "gpt-2"), ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm")]
)
def test_real_models(read, tmp_path, hub_model, name, pre):
    folder = hub_model(name, weights=False)
    tokenizer, special = Tokenizer.from_file(str(folder / "tokenizer.json")), gguf.SpecialVocab(folder)
    metadata = {f"{kind}_token_id": special.special_token_ids[kind] for kind in ("bos", "eos")}
    metadata["tokenizer.chat_template"] = special.chat_template
    file = write_vocabulary(tmp_path / "m.gguf", tokenizer, "gpt2", pre=pre, **metadata)
    assert_same_text(read, file, tokenizer)
    if special.chat_template:
        chats = [{"roles": ["user", "assistant", "user"], "contents": [text] * 3} for text in make_texts()]
        assert read.prompts(file, chats) == read.prompts(folder, chats)
