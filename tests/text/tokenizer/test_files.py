"""The files beside tokenizer.json count as they do in transformers, and bad files give errors."""

import base64
import contextlib
import copy
import json
import random
import struct

import pytest


def added(id, content, **flags):
    defaults = {"special": True, "lstrip": False, "rstrip": False, "single_word": False, "normalized": False}
    return {"id": id, "content": content, **defaults, **flags}


def template_item(kind, name):
    return {kind: {"id": name, "type_id": 0}}


TEMPLATE = [template_item("SpecialToken", "<s>"), template_item("Sequence", "A")]
BASE = {
    "version": "1.0",
    "added_tokens": [added(0, "<s>"), added(1, "</s>")],
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}, {"type": "Prepend", "prepend": "a"}]},
    "pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"\s+"}, "behavior": "Isolated", "invert": False},
    "post_processor": {
        "type": "TemplateProcessing",
        "single": TEMPLATE,
        "pair": TEMPLATE,
        "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
    },
    "decoder": {
        "type": "Sequence",
        "decoders": [{"type": "Fuse"}, {"type": "Strip", "content": "a", "start": 1, "stop": 0}],
    },
    "model": {
        "type": "BPE",
        "unk_token": "?",
        "vocab": {"<s>": 0, "</s>": 1, "?": 2, "a": 3, "b": 4, " ": 5, "ab": 6, "abb": 7},
        "merges": [["a", "b"], ["ab", "b"]],
    },
}
TEXT = "abb ab <s> b</s>  <x> <y> <z>é"
UNIGRAM = {"type": "Unigram", "unk_id": 2, "vocab": [["<s>", 0], ["</s>", 0], ["?", 0], ["a", -1.5], ["ab", -2]]}


def write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def with_model(**changes):
    return {"model": BASE["model"] | changes}


def split(pattern):
    return {"pre_tokenizer": BASE["pre_tokenizer"] | {"pattern": {"Regex": pattern}}}


def decoder_entry(content, **flags):
    return {key: value for key, value in added(0, content, **flags).items() if key != "id"}


SETTINGS = [
    {"tokenizer_config": {"eos_token": "</s>", "bos_token": "<s>", "add_bos_token": False, "add_eos_token": True}},
    {"tokenizer_config": {"eos_token": "<y>", "pad_token": "<x>", "additional_special_tokens": ["<z>", "ab"]}},
    {"tokenizer_config": {"eos_token": "<s>"}, "special_tokens_map": {"eos_token": {"content": "<x>", "lstrip": True}}},
    {"tokenizer_config": {"eos_token": {"__type": "AddedToken", "content": "</s>"}, "split_special_tokens": True}},
    {"tokenizer_config": {"image_token": "<z>", "extra_special_tokens": {"audio_token": "<y>"}, "eos_token": None}},
    {
        "tokenizer_config": {
            "eos_token": "<y>",
            "added_tokens_decoder": {
                "9": decoder_entry("<y>"),
                "8": decoder_entry("<x>", special=False),
                "1": decoder_entry("</s>", rstrip=True),
            },
        },
        "special_tokens_map": {"eos_token": "<s>"},
    },
]


@pytest.mark.parametrize("files", SETTINGS)
def test_settings_count_as_in_transformers(tool, tmp_path, files):
    from transformers import PreTrainedTokenizerFast

    facts = tool.load(write(tmp_path, tokenizer=BASE, **files))
    reference = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert (facts["eos"], facts["size"]) == (reference.eos_token_id, len(reference))
    assert tool.encode(TEXT) == reference.encode(TEXT)


def test_files_as_people_save_them(tool, tmp_path):
    tool.load(write(tmp_path, tokenizer=BASE))
    expected = tool.encode(TEXT)
    folder = tmp_path / "modèle 模型"
    folder.mkdir()
    older = BASE | with_model(type=None, merges=["#version: 0.2", "a b", "ab b"])
    for name, content in {"tokenizer": older, "tokenizer_config": {"eos_token": "</s>"}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert tool.load(folder)["eos"] == 1
    assert tool.encode(TEXT) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"normalizer": {"type": "Rot13"}}, 'normalizer "Rot13" is not supported'),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, 'pre-tokenizer "UnicodeScripts" is not supported'),
        ({"post_processor": {"type": "Other"}}, 'post-processor "Other" is not supported'),
        ({"decoder": {"type": "CTC"}}, 'decoder "CTC" is not supported'),
        ({"model": None}, "model should be an object, but is missing"),
        (with_model(type="Morfessor"), '"Morfessor" is not supported'),
        (with_model(dropout=0.1), "dropout"),
        (with_model(merges=["b a"]), 'merge 0 needs "ba"'),
        (with_model(merges=["ab"]), "model.merges should be two tokens"),
        (with_model(vocab={"a": -1}), "vocab.a should be from 0 to"),
        (with_model(vocab={"a": 2**31}), "vocab.a should be from 0 to"),
        (with_model(vocab={"a": 1, "b": 1}), 'id 1 is both "a" and "b"'),
        ({"model": UNIGRAM | {"unk_id": 5}}, "unk_id should be from 0 to 4, but is 5"),
        ({"post_processor": {"type": "BertProcessing", "cls": ["x", 8], "sep": ["y", 1]}}, "from 0 to 7, but is 8"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}}, "a whole character map"),
        (split("(a"), "cannot compile the pattern"),
        (split("[a"), "ends too soon"),
        (split("[a&&b]"), "class intersection"),
    ],
)
def test_errors_name_the_file_and_the_cause(tool, tmp_path, changes, message):
    with pytest.raises(tool.Refused, match=f"tokenizer.json: .*{message}"):
        tool.load(write(tmp_path, tokenizer=BASE | changes))


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"[" * 100_000, json.dumps(BASE).encode()[:-20]], ids=len)
def test_a_file_that_is_not_a_json_object(tool, tmp_path, content):
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(tool.Refused, match="tokenizer.json"):
        tool.load(tmp_path)


@pytest.mark.parametrize("config", [[], {"eos_token": 2}, {"added_tokens_decoder": {"x": "y"}}])
def test_malformed_settings(tool, tmp_path, config):
    with pytest.raises(tool.Refused, match="tokenizer_config.json"):
        tool.load(write(tmp_path, tokenizer=BASE, tokenizer_config=config))


def test_runaway_work_is_refused(tool, tmp_path):
    doubling = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
    tool.load(write(tmp_path, tokenizer=BASE | {"normalizer": {"type": "Sequence", "normalizers": [doubling] * 60}}))
    with pytest.raises(tool.Refused, match="limit is 64 times"):
        tool.encode("a")
    tool.load(write(tmp_path, tokenizer=BASE | split("(?:a|aa)+$")))
    with pytest.raises(tool.Refused, match="gave up"):
        tool.encode("a" * 200 + "b")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_damaged_files_never_crash(tool, tmp_path):
    rng = random.Random(0)

    def character_map():
        units = [rng.choice([0x100 | byte, 1 << 31 | rng.randrange(6), rng.getrandbits(32)]) for byte in range(256)]
        return base64.b64encode(struct.pack("<257I", 1024, 0, *units[1:]) + "é\0b".encode()).decode()

    word_piece = with_model(type="WordPiece", continuing_subword_prefix="a", max_input_chars_per_word=9)
    values = [None, True, -1, 0, 3, 70_000, 1e300, "", "a", "\\", "é", [], [[]], {}, {"type": "Sequence"}, ["a", 1]]
    loaded = 0
    for _ in range(1500):
        precompiled = {"normalizer": {"type": "Precompiled", "precompiled_charsmap": character_map()}}
        pattern = "".join(rng.choices(["\\", "p", *"[]{}()^?+*,1aw|é$"], k=rng.randrange(6)))
        content = copy.deepcopy(BASE | rng.choice([{}, {"model": UNIGRAM}, word_piece, precompiled, split(pattern)]))
        node, key = rng.choice(list(places(content)))
        node[key] = rng.choice(values)
        with contextlib.suppress(tool.Refused):
            size = tool.load(write(tmp_path, tokenizer=content))["size"]
            loaded += 1
            assert all(0 <= id < size for id in tool.encode(TEXT) + tool.encode(TEXT, literal=[[2, 20]]))
            tool(decode=[[id, 3] for id in range(-1, 12)])
    assert 200 < loaded < 1300
