"""Small random models that have a tokenizer, and a text for them."""

import random

import torch
from parity.configs import decoder
from parity.harness import make_checkpoint
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = [f"w{index}" for index in range(500)]
BOS = 0


def write_tokenizer(folder, words=WORDS):
    vocabulary = {word: index for index, word in enumerate(["<s>", "<unk>", "\n", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.save(str(folder / "tokenizer.json"))


def make_model(folder, family="llama", dtype="float32", **changes):
    make_checkpoint(folder, decoder(family, 4, 2, 64, 128, intermediate_size=256) | changes, dtype)
    write_tokenizer(folder)
    return folder


def write_text(path, words, seed=0):
    path.write_text(" ".join(random.Random(seed).choices([*WORDS, *"\n" * 20], k=words)))
    return path


def windows_of(folder, text, context):
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text.read_text(), add_special_tokens=False).ids
    return [torch.tensor([[BOS, *ids[first : first + context - 1]]]) for first in range(0, len(ids), context - 1)]
