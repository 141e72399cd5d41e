"""Drives the parse_reply tool, with a vocabulary of bytes and of every family's control tokens."""

import functools
import json
import subprocess

import pytest
from text.messages import encode_message
from text.reply.formats import ADDED_TOKENS, FORMATS, SPECIAL_TOKENS, TOOLS
from tokenizers import Tokenizer, decoders, models, pre_tokenizers


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Parsed:
    """A reply's events, which are checked to be in a legal order."""

    def __init__(self, events, **fields):
        self.__dict__.update(fields)
        self.content = self.reasoning = ""
        self.calls, self.ids, self.arguments, self.incomplete = [], [], [], []
        events = iter(events)
        for kind, text, call_id, _ in events:
            assert kind in ("content", "reasoning", "call") and text
            if kind != "call":
                setattr(self, kind, getattr(self, kind) + text)
                continue
            arguments, end = next(events), next(events)
            assert (arguments[0], end[0]) == ("arguments", "call_end")
            decoded = json.loads(arguments[1], parse_constant=refuse_constant)
            assert isinstance(decoded, dict) and json.dumps(decoded, ensure_ascii=False).encode()
            self.calls.append((text, decoded))
            self.ids.append(call_id)
            self.arguments.append(arguments[1])
            self.incomplete.append(end[3])


@pytest.fixture(scope="module")
def model_with(tmp_path_factory):
    """Makes a model's folder from a template or a format's name. Without `has_tokens`, markers are ordinary text."""

    @functools.cache
    def make(template, has_tokens=True):
        folder = tmp_path_factory.mktemp("model")
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.add_special_tokens(["</s>"] + SPECIAL_TOKENS * has_tokens)
        tokenizer.add_tokens(ADDED_TOKENS * has_tokens)
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "</s>", "eos_token": "</s>"}))
        (folder / "chat_template.jinja").write_text(FORMATS[template].template() if template in FORMATS else template)
        return folder

    return make


@pytest.fixture(scope="module")
def parse(binaries, model_with):
    """Parses a reply, and raises a ValueError if that fails or depends on how the reply is cut."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([binaries / "parse_reply"], encoding="utf-8", **pipes) as tool:

        def call(template, reply="", messages=None, tools=TOOLS, variables=None, has_tokens=True, **options):
            request = {
                "folder": str(model_with(template, has_tokens)),
                "messages": [encode_message(message) for message in messages or [{"role": "user", "content": "Hi"}]],
                "tools_json": json.dumps(tools) if tools else "",
                "variables_json": json.dumps(variables or {}),
                "add_generation_prompt": True,
                "continue_final_message": False,
                "tool_choice": ["auto", "none", "required"].index(options.pop("tool_choice", "auto")),
                "tool_name": "",
                "parallel": True,
                "reply": reply,
                "stop": [],
                "was_cut": False,
                "every_cut": False,
                "checks_grammar": False,
            }
            print(json.dumps(request | options), file=tool.stdin, flush=True)
            answer = json.loads(tool.stdout.readline())
            if "error" in answer:
                raise ValueError(answer["error"])
            return Parsed(**answer)

        yield call
