"""Makes GGUF files with the gguf package."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Where the float16 scales lie in the blocks of the types that the package cannot quantize.
SCALES_AT = {
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
}
FLOATS = ["F32", "F16", "BF16"]
QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", *SCALES_AT]


def encode(values, kind, generator):
    """The values in that type, or else random blocks of their shape and spread."""
    if kind not in SCALES_AT:
        return gguf.quantize(values, Type[kind])
    columns, size = gguf.GGML_QUANT_SIZES[Type[kind]]
    blocks = generator.integers(256, size=(values.size // columns, size), dtype=np.uint8)
    scales = generator.uniform(0.5, 1.5, (len(SCALES_AT[kind]), len(blocks), 1))
    scales[1:] *= 2 ** int(kind[1]) / 2 - 0.5 if len(scales) > 1 else 1  # Centres the values.
    for _ in range(2):
        for at, scale in zip(SCALES_AT[kind], scales, strict=True):
            blocks[:, at : at + 2] = scale.astype(np.float16).view(np.uint8)
        scales *= values.std() / gguf.dequantize(blocks, Type[kind]).std()
    return blocks.reshape(len(values), -1)


def decode(data, kind):
    return gguf.dequantize(data, Type[kind])


def interleave(rows, heads):
    """The order in which llama.cpp's converter puts the rows of queries and keys."""
    return np.arange(rows).reshape(heads, 2, -1).swapaxes(1, 2).ravel()


def write(path, architecture, metadata, tensors, alignment=None, **options):
    """`tensors` maps names to (type, data). "{}" in a key is the architecture. Returns the paths of the parts."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(key.format(architecture), value, gguf.GGUFValueType.get_type(value))
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=Type[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)


def decoder_metadata(config):
    return {
        "{}.block_count": config["num_hidden_layers"],
        "{}.context_length": config["max_position_embeddings"],
        "{}.embedding_length": config["hidden_size"],
        "{}.feed_forward_length": config["intermediate_size"],
        "{}.attention.head_count": config["num_attention_heads"],
        "{}.attention.head_count_kv": config["num_key_value_heads"],
        "{}.attention.key_length": config["head_dim"],
        "{}.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
    }
