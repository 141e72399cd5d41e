"""Measures structured output. It needs a build with -DBOLIDE_TESTS=ON.

python bench/structured_output.py validity HuggingFaceTB/SmolLM2-135M-Instruct SCHEMA_FOLDER
python bench/structured_output.py tokenizer Llama-3.1-8B TEXT_FOLDER
python bench/structured_output.py cost Llama-3.1-8B

`validity` answers each schema of a folder in MaskBench's form once, and validates the answers. `tokenizer` trains a
byte-level vocabulary of 128,000 tokens into a folder that has only a config.json. `cost` runs that folder's model with
random weights, with and without a schema.
"""

import argparse
import json
import random
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

Fields = dict[str, Any]

LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0, "maximum": 150},
        "role": {"enum": ["author", "editor", "reader"]},
        "joined": {"type": "string", "format": "date"},
        "summary": {"type": "string", "maxLength": 200},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    },
    "required": ["name", "age", "role", "joined", "summary", "tags"],
    "additionalProperties": False,
}
PEOPLE = {"type": "array", "items": PERSON, "minItems": 20}


@contextmanager
def engine(tool: Path, *arguments: str) -> Iterator[Callable[[list[Fields]], list[Fields]]]:
    with subprocess.Popen(
        [tool.resolve(), *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def run(requests: list[Fields]) -> list[Fields]:
            assert process.stdin and process.stdout
            print(json.dumps(requests), file=process.stdin, flush=True)
            return list(json.loads(process.stdout.readline()))

        yield run


def is_valid(text: str, schema_text: str) -> bool:
    from jsonschema.validators import validator_for

    # As floats, 0.07 would be no multiple of 0.01.
    schema = json.loads(schema_text, parse_float=Decimal)
    validator = validator_for(schema)
    return bool(
        validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(json.loads(text, parse_float=Decimal))
    )


def validity(arguments: argparse.Namespace) -> None:
    schemas = {
        path.stem: json.dumps(json.loads(path.read_text())["schema"], separators=(",", ":"))
        for path in sorted(arguments.schemas.glob("*.json"))
    }
    settings = {"max_tokens": 1024, "temperature": arguments.temperature, "seed": 0}
    settings["frequency_penalty"] = arguments.frequency_penalty
    prompt = "Write a short example of JSON that follows this schema.\n"
    with engine(arguments.tool, arguments.model) as run:
        answers = run([settings | {"prompt": prompt + text[:400], "schema": text} for text in schemas.values()])
    accepted = finished = valid = 0
    for (name, schema), answer in zip(schemas.items(), answers, strict=True):
        accepted += not answer["error"]
        finished += answer["complete"]
        if answer["complete"] and is_valid(answer["text"], schema):
            valid += 1
        else:
            print(
                name, answer["error"] or f"{'INVALID' if answer['complete'] else 'cut off'}: {answer['text'][-150:]!r}"
            )
    print(
        f"{len(schemas)} schemas, {accepted} accepted, {finished} finished within 1,024 tokens, {valid} of those valid"
    )


def train_tokenizer(arguments: argparse.Namespace) -> None:
    tokenizer = Tokenizer(models.BPE())
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(LLAMA_3_WORDS), "isolated"), spelling]
    )
    tokenizer.decoder = decoders.ByteLevel()
    paths = sorted(path for path in arguments.texts.rglob("*") if path.suffix in (".py", ".json", ".md", ".txt"))
    trainer = trainers.BpeTrainer(vocab_size=128_000, initial_alphabet=spelling.alphabet(), max_token_length=128)
    tokenizer.train_from_iterator((path.read_text(errors="ignore")[:20_000] for path in paths), trainer)
    tokenizer.add_special_tokens([f"<|control_{index}|>" for index in range(256)])
    tokenizer.save(str(arguments.model / "tokenizer.json"), pretty=False)
    print(tokenizer.get_vocab_size(), "tokens")


def seconds_per_token(answers: list[Fields]) -> float:
    """While all streams are running. A step that a stream misses counts against it."""
    if errors := [answer["error"] for answer in answers if answer["error"]]:
        raise SystemExit(errors[0])
    start, end = max(each["arrivals"][0] for each in answers), min(each["arrivals"][-1] for each in answers)
    tokens = sum(start < arrival <= end for each in answers for arrival in each["arrivals"])
    return float((end - start) * len(answers) / tokens)


def cost(arguments: argparse.Namespace) -> None:
    # Random weights would hardly ever end a string, where masks are cheapest. This ends one in about ten tokens.
    quote = Tokenizer.from_file(str(arguments.model / "tokenizer.json")).token_to_id('"')
    settings = {"max_tokens": arguments.tokens, "temperature": 1, "ignore_eos": True, "bias": [[quote, 10]]}
    rng = random.Random(0)

    def batch(streams: int, more: Fields) -> list[Fields]:
        prompts = [[rng.randrange(10_000) for _ in range(arguments.prompt)] for _ in range(streams)]
        return [settings | more | {"prompt": prompt, "seed": rng.randrange(2**31)} for prompt in prompts]

    with engine(arguments.tool, str(arguments.model), "--random-weights") as run:
        constrained = {"schema": json.dumps(PEOPLE)}
        for streams in arguments.streams:
            first = run(batch(streams, constrained))
            rounds = [
                [seconds_per_token(run(batch(streams, more))) for more in ({}, constrained)]
                for _ in range(arguments.rounds)
            ]
            free, held = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(
                f"{streams} streams: {free * 1e3:.3f} ms a token, {held * 1e3:.3f} ms with the schema "
                f"({held / free - 1:+.1%}); in the first round {seconds_per_token(first) * 1e3:.3f} ms, "
                f"and the first token after {first[0]['arrivals'][0] * 1e3:.0f} ms",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tool", type=Path, default=Path(__file__).parent.parent / "build/release/bin/run_formats")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("validity")
    command.add_argument("model")
    command.add_argument("schemas", type=Path)
    command.add_argument("--temperature", type=float, default=0.7)
    command.add_argument("--frequency-penalty", type=float, default=0)
    command.set_defaults(run=validity)
    command = commands.add_parser("tokenizer")
    command.add_argument("model", type=Path)
    command.add_argument("texts", type=Path)
    command.set_defaults(run=train_tokenizer)
    command = commands.add_parser("cost")
    command.add_argument("model", type=Path)
    command.add_argument("--streams", type=int, nargs="+", default=[1, 256])
    command.add_argument("--prompt", type=int, default=32)
    command.add_argument("--tokens", type=int, default=128)
    command.add_argument("--rounds", type=int, default=2)
    command.set_defaults(run=cost)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
