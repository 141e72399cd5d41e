"""Drives tokenize_tool, and makes texts that are hard to tokenize."""

import json
import random
import subprocess
import unicodedata

import pytest


class Refused(Exception):
    pass


class Tool:
    Refused = Refused

    def __init__(self, process):
        self.process = process

    def __call__(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "the tool crashed"
        answer = json.loads(line)
        if "error" in answer:
            raise Refused(answer["error"])
        return answer

    def load(self, folder):
        return self(load=str(folder))

    def encode(self, text, **options):
        return self(encode=[text], **options)["ids"][0]

    def assert_encodes_like(self, reference, texts, special=True):
        expected = [encoding.ids for encoding in reference.encode_batch_fast(texts, add_special_tokens=special)]
        for text, ours, theirs in zip(texts, self(encode=texts, special=special)["ids"], expected, strict=True):
            assert ours == theirs, ascii(text[:300])
        return expected

    def assert_decodes_like(self, reference, sequences):
        for skip in (True, False):
            for ids, ours in zip(sequences, self(decode=sequences, skip=skip)["texts"], strict=True):
                assert ours == reference.decode(ids, skip_special_tokens=skip), ids[:100]


@pytest.fixture
def tool(binaries):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([binaries / "tokenize_tool"], encoding="utf-8", **pipes) as process:
        yield Tool(process)
    assert process.returncode == 0


WORDS = """
the quick brown fox jumps over The Lazy DOG camelCase HTTPServer don't I'LL we'Ve it'ſ do not ab abab
1 23 4567 3.14159 ²³ ½ Ⅷ ٣٤ . ... ?! , // _ - ## $x <0x41> </w> ▁ ▁▁ Ġ Ċ [ ] < > < |
café cafe\u0301 İstanbul ΟΔΟΣ ẞ ǅ \u212a \u212b ﬁ ﷺ Ａｂ ｶﾞ ㈱ q\u0323\u0307\u0323 \u0344 क़ি ে\u09be
鬱 中文 日本語、カタカナー 한국어 \u1112\u1161\u11ab 하\u11a7 ไทยน้ำ привет، עברית 𠀀 𝐀 。
🦩 😀 👩\u200d👩\u200d👧 🇯🇵 👍🏽 ❤\ufe0f
"""
FRAGMENTS = [
    *WORDS.split(),
    *[" "] * 25,
    *["  ", "    ", " " * 40, "\t", "\t\t", "\n", "\n\n", "\r\n", "\r", " \n ", "\v", "\f"],
    *"\0\x01\x1c\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u2029\u3000\ufeff\ufffd\ue000\uffff\U0010ffff",
]


@pytest.fixture(scope="session")
def hard_texts():
    """Makes seeded texts. Libraries differ in their Unicode versions, so random characters are long settled ones."""
    old = unicodedata.ucd_3_2_0
    settled = [c for c in map(chr, range(0x3400)) if old.category(c) == unicodedata.category(c) != "Cn"]

    def make(count, extra=(), seed=0):
        rng = random.Random(seed)
        sources = [FRAGMENTS] * 6 + [settled] + [extra or FRAGMENTS]
        texts = ["".join(rng.choice(rng.choice(sources)) for _ in range(rng.randrange(1, 25))) for _ in range(count)]
        return ["", *FRAGMENTS, *texts]

    return make
