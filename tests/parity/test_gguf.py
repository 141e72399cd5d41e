"""GGUF files written by the gguf package, against transformers on the weights that the package decodes from them."""

import itertools

import numpy as np
import pytest
from parity.configs import LLAMA3_ROPE, VOCABULARY, decoder, gpt2
from parity.harness import make_checkpoint, random_requests
from safetensors.numpy import load_file, save_file
from transformers import AutoConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

gguf = pytest.importorskip("gguf")
from weights.gguf.writer import QUANTIZED, decode, decoder_metadata, encode, interleave, write  # noqa: E402

REQUESTS = random_requests(VOCABULARY, [70, 5])


def model(model_type, **changes):
    return decoder(model_type, 4, 2, 64, 256, intermediate_size=512) | changes


def convert(folder, config, kinds, metadata=None, **options):
    """Matrices take `kinds` in turn. Their decoded values replace those in the folder."""
    architecture = config["model_type"].replace("mistral", "llama")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 2)
    generator, kinds = np.random.default_rng(0), itertools.cycle(kinds)
    weights, tensors = load_file(folder / "model.safetensors"), {}
    for name, weight in sorted(weights.items()):
        values = weight.T if ".c_" in name else weight
        order = slice(None)
        if architecture == "llama" and (".q_proj" in name or ".k_proj" in name):
            order = interleave(len(values), len(values) // config["head_dim"])
        kind = next(kinds) if values.ndim == 2 and "wpe" not in name else "F32"
        data = encode(np.ascontiguousarray(values[order]), kind, generator)
        tensors[names.get_name(name, (".weight", ".bias"))] = (kind, data)
        values[order] = decode(data, kind)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})

    if config.get("rope_scaling", {}).get("rope_type") == "llama3":
        scaled, _ = ROPE_INIT_FUNCTIONS["llama3"](AutoConfig.from_pretrained(folder), "cpu")
        plain = config["rope_theta"] ** -np.linspace(0, 1, len(scaled), endpoint=False)
        tensors["rope_freqs.weight"] = ("F32", (plain / scaled.numpy()).astype("f"))
    entries = ({} if architecture == "gpt2" else decoder_metadata(config)) | (metadata or {})
    return write(folder / "model.gguf", architecture, entries, tensors, **options)[-1]


GPT2 = {
    "{}.block_count": 2,
    "{}.context_length": 500,
    "{}.embedding_length": 256,
    "{}.feed_forward_length": 1024,
    "{}.attention.head_count": 4,
    "{}.attention.layer_norm_epsilon": 1e-4,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "beta_fast": 8.0}
CASES = {
    "llama3": (
        model("llama", rope_theta=5e5, rope_scaling=LLAMA3_ROPE | {"original_max_position_embeddings": 64}),
        {"{}.rope.freq_base": 5e5},
    ),
    "llama-biased-tied": (
        model("llama", attention_bias=True, mlp_bias=True, tie_word_embeddings=True)
        | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        {"{}.rope.scaling.type": "linear", "{}.rope.scaling.factor": 2.0},
    ),
    "mistral": (model("mistral", sliding_window=16), {"{}.attention.sliding_window": 16}),
    "qwen2": (
        model("qwen2", rope_scaling=YARN),
        {
            "{}.rope.scaling.type": "yarn",
            "{}.rope.scaling.factor": 4.0,
            "{}.rope.scaling.original_context_length": 128,
            "{}.rope.scaling.yarn_beta_fast": 8.0,
        },
    ),
    "qwen3": (model("qwen3", head_dim=128, tie_word_embeddings=True), {}),
    "gpt2": (gpt2(4, 64), GPT2),
}


@pytest.mark.parametrize("case", CASES)
def test_families_in_a_mix_of_all_types(bolide, check, tmp_path, case):
    config, metadata = CASES[case]
    folder = make_checkpoint(tmp_path / "model", config)
    kinds = np.random.default_rng(list(CASES).index(case)).permutation([*QUANTIZED, "F16", "BF16"]).tolist()
    file = convert(folder, config, kinds, metadata, split_max_tensors=8)
    check(folder, bolide.run(file, REQUESTS), "bfloat16")
    check(folder, bolide.run(file, REQUESTS, dtype="float32"), "float32")


@pytest.mark.parametrize(("kind", "dtype"), [("F32", "float32"), ("F16", "float16"), ("BF16", "bfloat16")])
def test_unquantized_files_give_the_bits_of_safetensors(bolide, tmp_path, kind, dtype):
    folder = make_checkpoint(tmp_path / "model", model("llama"))
    file = convert(folder, model("llama"), [kind])
    for ours, theirs in zip(bolide.run(file, REQUESTS), bolide.run(folder, REQUESTS, dtype=dtype), strict=True):
        assert np.array_equal(ours.logits, theirs.logits)
