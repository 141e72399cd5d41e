"""Tensor types against the gguf package's dequantizers, and files that must be refused."""

import json
import struct
import subprocess

import numpy as np
import pytest
from parity.configs import decoder

pytest.importorskip("gguf")
from weights.gguf.writer import FLOATS, QUANTIZED, decode, decoder_metadata, encode, interleave, write  # noqa: E402

FORMATS = {
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "Q8_0": "int8/32",
    "Q4_0": "int4/32",
    "Q4_1": "int4/32+offsets",
    "Q5_0": "int5/32",
    "Q5_1": "int5/32+offsets",
    "Q2_K": "int2/16+offsets",
    "Q3_K": "int3/16",
    "Q4_K": "int4/32+offsets",
    "Q5_K": "int5/32+offsets",
    "Q6_K": "int6/16",
    "IQ4_NL": "int8/32",
    "IQ4_XS": "int8/32",
}
CONFIG = decoder("llama", 4, 2, 64, 256, num_hidden_layers=1, intermediate_size=32)
SHAPES = {"token_embd": (8, 256), "output_norm": (256,)} | {
    f"blk.0.{name}": shape
    for name, shape in {
        "attn_norm": (256,),
        "attn_q": (256, 256),
        "attn_k": (128, 256),
        "attn_v": (128, 256),
        "attn_output": (256, 256),
        "ffn_norm": (256,),
        "ffn_gate": (32, 256),
        "ffn_up": (32, 256),
        "ffn_down": (256, 32),
    }.items()
}


def write_model(path, metadata=None, tensors=None, architecture="llama", **options):
    generator = np.random.default_rng(0)
    whole = {f"{name}.weight": ("F32", generator.normal(size=shape).astype("f")) for name, shape in SHAPES.items()}
    whole = {name: tensor for name, tensor in (whole | (tensors or {})).items() if tensor}
    return write(path, architecture, decoder_metadata(CONFIG) | (metadata or {}), whole, **options)


@pytest.fixture
def inspect(binaries):
    def run(model, *options):
        command = [binaries / "bolide", "inspect", model, "--device", "cpu", "--json", *options]
        done = subprocess.run(command, capture_output=True, timeout=60)
        assert done.returncode in (0, 1, 2), done.stderr
        return "\n".join(json.loads(done.stdout)["problems"]) if done.stdout else done.stderr.decode()

    return run


@pytest.mark.parametrize("kind", FLOATS + QUANTIZED)
def test_types_decode_as_in_the_gguf_package(read, tmp_path, kind):
    generator, shape = np.random.default_rng(0), (1088, 768)
    data = encode(generator.normal(0, 0.02, shape).astype("f"), kind, generator)
    tensors = {"blk.0.attn_q.weight": (kind, data), "blk.0.attn_v.weight": (kind, data)}
    [file] = write_model(tmp_path / "m.gguf", tensors=tensors, alignment=256)
    expected = decode(data, kind)
    for name, step in [("v", 2000), ("v", 8), ("q", 2000), ("q", 8), ("q", 45)]:
        output = read("weight", file, f"model.layers.0.self_attn.{name}_proj.weight", *shape, step)
        found_format, values = output.split(b"\n", 1)
        assert found_format.decode() == FORMATS[kind]
        ours = np.frombuffer(values, "f").reshape(shape)[interleave(shape[0], 17) if name == "q" else slice(None)]
        # An offset is a sum, which may round once.
        tolerance = np.abs(expected).max() * 2**-23 if "offsets" in FORMATS[kind] else 0
        np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance)


def test_files_parts_and_folders(inspect, tmp_path):
    folder = tmp_path / "modèle: 1"
    folder.mkdir()
    parts = write_model(folder / "m-F32.gguf", split_max_tensors=4, small_first_shard=True)
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "mmproj-F32.gguf").touch()
    assert len(parts) == 4
    for model in [*parts, folder, f"{folder}:f32"]:
        assert inspect(model) == ""
    assert "is a GGUF file" in inspect(parts[0], "--random-weights")
    assert "GGUF" not in inspect(folder, "--random-weights")
    write_model(folder / "m-Q8_0.gguf")
    assert "of: m-F32-00001-of-00004.gguf, m-Q8_0.gguf\n" in inspect(folder)
    assert inspect(f"{folder}:Q8_0") == ""
    assert "no GGUF models for 'Q8'" in inspect(f"{folder}:Q8")
    assert "does not exist" in inspect(folder / "other.gguf")

    parts[2].write_bytes(parts[1].read_bytes())
    assert "named as part 3 of 4, but holds part 2 of 4" in inspect(parts[0])
    parts[2].unlink()
    assert "00003-of-00004.gguf is missing: part 3 of 4" in inspect(parts[3])
    assert "named as part 1 of 1, but holds part 1 of 4" in inspect(parts[0].rename(folder / "renamed.gguf"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "gemma3"}, "general.architecture is gemma3"),
        ({"metadata": {"general.type": "adapter"}}, 'found "adapter"'),
        ({"metadata": {"{}.expert_count": 8}}, "llama.expert_count is supported only with the value 0"),
        ({"metadata": {"{}.rope.dimension_count": 32}}, "dimension_count is supported only with the value 64"),
        ({"metadata": {"{}.rope.scaling.type": "longrope"}}, "is longrope"),
        ({"metadata": {"{}.block_count": None}}, "llama.block_count should be an integer, found nothing"),
        ({"metadata": {"{}.block_count": 2}}, "calls for model.layers.1.input_layernorm.weight"),
        ({"metadata": {"{}.attention.head_count_kv": [2, 2]}}, "head_count_kv should be an integer"),
        ({"metadata": {"{}.feed_forward_length": 64}}, "blk.0.ffn_gate.weight of shape [64, 256], found [32, 256]"),
        ({"tensors": {"token_embd.weight": None}}, "lacks the tensor token_embd.weight"),
        ({"tensors": {"blk.0.other.weight": ("F32", np.ones(4, "f"))}}, "does not use: blk.0.other.weight"),
        ({"tensors": {"rope_freqs.weight": ("F32", np.ones(4, "f"))}}, "should be F32 of shape [32]"),
        ({"tensors": {"rope_freqs.weight": ("F32", np.zeros(32, "f"))}}, "should be a list of numbers from"),
        (
            {"tensors": {"blk.0.ffn_up.weight": ("IQ2_XS", np.zeros((32, 74), np.uint8))}},
            "blk.0.ffn_up.weight has the type IQ2_XS, which is not supported",
        ),
        (
            {"metadata": {"tokenizer.ggml.tokens": ["a"], "tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "new"}},
            "tokenizer.ggml.pre is new; the supported pre-tokenizers are gpt-2",
        ),
        ({"metadata": {"tokenizer.ggml.tokens": ["a"], "tokenizer.ggml.model": "t5"}}, "tokenizer.ggml.model is t5"),
        ({"metadata": {"tokenizer.ggml.tokens": ["a"], "tokenizer.ggml.token_type": [1, 1]}}, "each of the 1 tokens"),
    ],
)
def test_refusals(inspect, tmp_path, changes, message):
    assert message in inspect(*write_model(tmp_path / "m.gguf", **changes))


def test_damaged_files(read, tmp_path):
    [file] = write_model(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": ["a", "b"], "general.name": b"\xff"})
    whole = file.read_bytes()
    read("endings", file)

    def problem(data):
        file.write_bytes(data)
        try:
            read("endings", file)
        except read.Refused as error:
            return str(error)
        return ""

    def replaced(at, data):
        return whole[:at] + data + whole[at + len(data) :]

    assert f"need {len(whole)} bytes, and the file has {len(whole) - 1}" in problem(whole[:-1])
    assert "should begin with GGUF" in problem(b"")
    assert 'found "vers"' in problem(b"version https://git-lfs.github.com/spec/v1")
    assert "little-endian" in problem(replaced(4, struct.pack(">I", 3)))
    assert f"claims {2**40} tensors" in problem(replaced(8, struct.pack("<Q", 2**40)))
    assert f"needs {2**63} bytes at byte 32" in problem(replaced(24, struct.pack("<Q", 2**63)))
    after_name = whole.index(b"ffn_down.weight") + len("ffn_down.weight")
    assert "impossible shape" in problem(replaced(after_name + 4, struct.pack("<QQ", 2**32, 2**32)))
    assert "the offset of" in problem(replaced(after_name + 24, struct.pack("<Q", 64)))
    for size in range(4, after_name, 29):
        assert f"the file has {size}" in problem(whole[:size])
    problems = [problem(replaced(at, b"\xff")) for at in range(0, after_name + 32, 11)]
    assert sum(map(bool, problems)) > len(problems) / 2
