"""Tokenizers that the tests train, set up as well-known families are and with every other component, against
`tokenizers`."""

import functools
import json
import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = {
    "llama3": [CONTRACTIONS + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES],
    "qwen2": [CONTRACTIONS + "|" + LEAD + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES],
    "tekken": [f"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*" + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES],
    "o200k": [
        f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
        + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
        + SPACES
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        "[一-龥\u3040-ゟ゠-ヿ]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        + r"| ?[\p{P}\p{S}]+[\r\n]*|"
        + SPACES,
    ],
}
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def byte_level(name, corpus):
    tokenizer = Tokenizer(models.BPE(ignore_merges=name == "llama3"))
    if name == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    splits = [pre.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]
    tokenizer.pre_tokenizer = pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    content = json.loads(tokenizer.to_str())
    del content["model"]["merges"][::7]  # So that merging does not reach every token, as in Llama 3.
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.add_special_tokens(SPECIAL)
    bos = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), bos])
    return tokenizer


def sentence_piece(name, corpus):
    if name == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        trainer = trainers.UnigramTrainer(
            vocab_size=900, special_tokens=SPECIAL + BYTES, unk_token="<unk>", show_progress=False
        )
    else:
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True))
        trainer = trainers.BpeTrainer(
            vocab_size=900, special_tokens=SPECIAL + BYTES, limit_alphabet=90, show_progress=False
        )
    # Trained without splitting, some merges cross from one word into the next.
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=name == "llama2")
    tokenizer.train_from_iterator(corpus, trainer)
    content = json.loads(tokenizer.to_str())
    content["model"]["byte_fallback"] = True
    del content["added_tokens"][len(SPECIAL) :]
    tokenizer = Tokenizer.from_str(json.dumps(content))
    if name == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        tokenizer.pre_tokenizer = None
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def whole_words(name, corpus):
    options = {"vocab_size": 600, "special_tokens": SPECIAL, "show_progress": False}
    bpe = functools.partial(trainers.BpeTrainer, limit_alphabet=90, **options)
    model, trainer, decoder = {
        "wordpiece": (
            models.WordPiece(unk_token="<unk>", max_input_chars_per_word=12),
            trainers.WordPieceTrainer(limit_alphabet=90, **options),
            decoders.WordPiece(),
        ),
        "suffix": (models.BPE(unk_token="<unk>"), bpe(end_of_word_suffix="@@"), decoders.BPEDecoder("@@")),
        "prefix": (models.BPE(unk_token="<unk>", fuse_unk=True), bpe(continuing_subword_prefix="##"), None),
        "dropping": (models.BPE(), bpe(), decoders.Fuse()),
        "wordlevel": (models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**options), None),
    }[name]
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre.Whitespace()
    tokenizer.decoder = decoder
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer


FAMILIES = {
    **dict.fromkeys(PATTERNS, byte_level),
    **dict.fromkeys(["llama2", "mistral", "unigram"], sentence_piece),
    **dict.fromkeys(["wordpiece", "suffix", "prefix", "dropping", "wordlevel"], whole_words),
}


@pytest.fixture(scope="module")
def trained(hard_texts):
    corpus = hard_texts(300, seed=1) + ["q" * 16, "\n" * 16, "one two three"] * 20
    saved = functools.cache(lambda name: FAMILIES[name](name, corpus).to_str())
    return lambda name: Tokenizer.from_str(saved(name))


@pytest.fixture
def load(tool, tmp_path):
    def save_and_load(tokenizer):
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        return tool.load(tmp_path)

    return save_and_load


def noise(tokenizer):
    rng = random.Random(0)
    return [[rng.randrange(tokenizer.get_vocab_size() + 20) for _ in range(rng.randrange(9))] for _ in range(1000)]


@pytest.mark.parametrize("name", FAMILIES)
def test_family(tool, load, trained, hard_texts, name):
    tokenizer = trained(name)
    bound = load(tokenizer)["max_bytes_per_token"]
    texts = hard_texts(1000, SPECIAL)
    sequences = tool.assert_encodes_like(tokenizer, texts)
    tool.assert_decodes_like(tokenizer, sequences + noise(tokenizer))
    assert (bound is not None) == (name in [*PATTERNS, "llama2", "mistral"])
    if bound:
        assert all(len(text.encode()) <= bound * len(ids) for text, ids in zip(texts, sequences, strict=True))


@pytest.mark.parametrize("name", ["llama3", "qwen2", "o200k", "deepseek", "llama2", "unigram", "wordpiece"])
def test_long_runs_take_little_time(tool, load, trained, name):
    tokenizer = trained(name)
    load(tokenizer)
    tool.assert_encodes_like(tokenizer, ["q" * 200_000, "\n" * 200_000])
    for unit in ["q", "Q", "\n", " ", " \n", "7", "!", "<", "\u0323\u0307", "鬱"]:
        assert tool(encode=[unit * 200_000 + "x"])["seconds"] < 2, ascii(unit)


NORMALIZERS = [
    *[normalizers.NFC(), normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD(), normalizers.Nmt()],
    *[normalizers.Lowercase(), normalizers.StripAccents(), normalizers.ByteLevel(), normalizers.Prepend("▁")],
    *[normalizers.Strip(True, False), normalizers.Strip(False, True), normalizers.Strip()],
    *[normalizers.BertNormalizer(), normalizers.BertNormalizer(False, False, True, False)],
    *[normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace("...", ""), normalizers.Replace("[", "\\")],
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
def test_normalizer(tool, load, trained, hard_texts, normalizer):
    tokenizer = trained("mistral")
    tokenizer.normalizer = normalizer
    load(tokenizer)
    tool.assert_encodes_like(tokenizer, hard_texts(500, SPECIAL))


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
ONIGURUMA = [
    *[r"\s", r"[^\S\n]", r"\w+", r"[\w]+", r"\W", r"\d+", r"\h+", r"\v", r"\b", r"\B.", r"\s+$", r"^.", r"a*"],
    *[r"\p{N}{1,3}+", r"(?:ab){2}?a", r"\d{,2}", r"(?m:\r.)", r"\p{Han}+", r"\p{^L}", r"[\u4e00-\u9fff\x{1F600}]"],
    *[r" ?[^(\s|[.,!?…。，、।۔،])]+", r"(?i)dog", r"(?<!\n) ", r"(?:\r?\n)+(?!\r?\n)"],
]
PRE_TOKENIZERS = [
    *[pre.Whitespace(), pre.WhitespaceSplit(), pre.BertPreTokenizer(), pre.Digits(True), pre.Digits(False)],
    *[pre.CharDelimiterSplit("."), pre.FixedLength(3), pre.ByteLevel(), pre.ByteLevel(use_regex=False)],
    *[pre.Metaspace("▁", scheme, split) for scheme in ["always", "first", "never"] for split in [True, False]],
    *[pre.Punctuation(behavior) for behavior in BEHAVIORS],
    *[pre.Split(" ", behavior, invert) for behavior in BEHAVIORS for invert in [True, False]],
    *[pre.Split(Regex(pattern), "isolated") for pattern in ONIGURUMA],
    pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace(prepend_scheme="first")]),
]


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=str)
def test_pre_tokenizer(tool, load, hard_texts, pre_tokenizer):
    # Every cut shows in the ids, because the last character of a word is spelled with a suffix.
    vocabulary = {token: id for id, token in enumerate(BYTES)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True, end_of_word_suffix="|"))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(SPECIAL)
    load(tokenizer)
    tool.assert_encodes_like(tokenizer, hard_texts(300, SPECIAL))


def test_repeated_group_on_a_long_run(tool, load, trained):
    tokenizer = trained("llama3")
    tokenizer.pre_tokenizer = pre.Sequence([pre.Split(Regex(r"(?:\r?\n|x)+(?!\n)"), "isolated"), pre.ByteLevel()])
    load(tokenizer)
    tool.assert_encodes_like(tokenizer, ["\n" * 200_000])


DECODERS = [
    *[decoders.Metaspace(prepend_scheme=scheme) for scheme in ["always", "never"]],
    *[decoders.Strip("▁", 2, 0), decoders.Replace(Regex("^▁"), "_"), decoders.WordPiece("▁", cleanup=False)],
    decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()]),
    decoders.Sequence([decoders.Fuse(), decoders.Strip("▁", 3, 0)]),
]


@pytest.mark.parametrize("decoder", DECODERS, ids=str)
def test_decoder(tool, load, trained, decoder):
    tokenizer = trained("mistral")
    tokenizer.decoder = decoder
    load(tokenizer)
    tool.assert_decodes_like(tokenizer, noise(tokenizer))


def test_trailing_strip(tool, load, trained, hard_texts):
    tokenizer = trained("mistral")
    tokenizer.decoder = decoders.Sequence([decoders.Fuse(), decoders.Strip("▁", 0, 3)])
    load(tokenizer)
    texts = ["x" + text + " " * (index % 6) for index, text in enumerate(hard_texts(200))]
    tool.assert_decodes_like(tokenizer, tool.assert_encodes_like(tokenizer, texts))


@pytest.mark.parametrize("name", ["qwen2", "llama2", "mistral"])
def test_added_token_flags(tool, load, trained, hard_texts, name):
    tokenizer = trained(name)
    added = [
        AddedToken("<l>", lstrip=True, normalized=False),
        AddedToken("<r>", rstrip=True, normalized=False),
        AddedToken("<r>>", lstrip=True, rstrip=True),
        AddedToken("fox", single_word=True, normalized=False),
        AddedToken("cafe\u0301"),
        AddedToken("over", single_word=True),
    ]
    tokenizer.add_tokens(added)
    assert load(tokenizer)["max_bytes_per_token"] is None
    sequences = tool.assert_encodes_like(tokenizer, hard_texts(2000, [token.content for token in added]))
    tool.assert_decodes_like(tokenizer, sequences)


@pytest.mark.parametrize("name", ["qwen2", "llama2"])
@pytest.mark.parametrize("normalized", [False, True])
def test_literal_ranges_hide_only_the_control_tokens_in_them(tool, load, trained, hard_texts, name, normalized):
    """The oracle has the marker that the template writes, but not the one that users write."""
    ours, oracle = trained(name), trained(name)
    oracle.add_tokens([AddedToken("<|turn|>", normalized=normalized)])
    ours.add_tokens([AddedToken(content, normalized=normalized) for content in ["<|turn|>", "<|hide|>"]])
    load(ours)
    rng = random.Random(0)
    messages = hard_texts(300, ["<|hide|>", " <|hide|>"])
    for _ in range(150):
        text, literal = "", []
        for message in rng.sample(messages, 3):
            text += " <|turn|>"
            literal.append([len(text.encode()), len((text + message + ".").encode())])
            text += message + "."
        assert tool.encode(text, literal=literal) == oracle.encode(text).ids, ascii(text)


@pytest.mark.parametrize("name", ["llama3", "llama2", "unigram", "wordpiece", "suffix"])
def test_a_completion_is_the_whole_less_the_prompt(tool, load, trained, hard_texts, name):
    tokenizer = trained(name)
    load(tokenizer)
    for text in ["one two three", "鬱 🦩", *hard_texts(20)[-20:]]:
        ids = tokenizer.encode(text).ids
        whole = tokenizer.decode(ids)
        for cut in range(0, len(ids), 1 + len(ids) // 12):
            prompt = tokenizer.decode(ids[:cut])
            if not prompt.endswith("\ufffd"):
                assert prompt + "".join(tool(context=ids[:cut], stream=ids[cut:])["pieces"]) == whole
