"""Drives match_format over a small byte-level vocabulary, in which every text has a spelling."""

import json
import subprocess

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

CORPUS = """{"name": "Ann", "tags": ["a", "b"], "age": 41, "on": true, "off": false, "none": null},
  {"id":-1.5e10,"text":"line\\nbreak é 中文 🦩"}]}
	think>{ think>
 >x </think"""


class Refused(Exception):
    pass


class Unsupported(Refused):
    pass


class Matcher:
    Refused, Unsupported = Refused, Unsupported

    def __init__(self, process, tokenizer):
        self.process, self.tokenizer = process, tokenizer

    def __call__(self, output_format, texts=(), walks=0):
        request = {"format": output_format, "texts": list(texts), "walks": walks}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, "the tool crashed"
        answer = json.loads(line)
        if "error" in answer:
            raise (Unsupported if answer["unsupported"] else Refused)(answer["error"])
        return answer

    def schema(self, schema, texts=(), walks=0):
        return self({"kind": "json_schema", "source": json.dumps(schema)}, texts, walks)

    def passing(self, output_format, texts):
        return [text for text, passed in zip(texts, self(output_format, texts)["passed"], strict=True) if passed]


@pytest.fixture(scope="session")
def match(binaries, tmp_path_factory):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), max_token_length=5
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    tokenizer.add_special_tokens(["<|end|>", "<|call|>", "<|final|>"])
    tokenizer.add_tokens([AddedToken("<tool>", normalized=False)])
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|end|>"}))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([binaries / "match_format", folder], encoding="utf-8", **pipes) as process:
        yield Matcher(process, tokenizer)
    assert process.returncode == 0
