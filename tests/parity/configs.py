"""Small models. No width or vocabulary is a multiple of 64, except where the head size forces it."""

VOCABULARY = 523


def decoder(model_type, heads, kv_heads, head_size, width, **changes):
    return {
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": 328,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_size,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-4,
    } | changes


def gpt2(heads, head_size, **changes):
    return {
        "model_type": "gpt2",
        "vocab_size": VOCABULARY,
        "n_embd": heads * head_size,
        "n_head": heads,
        "n_layer": 2,
        "n_positions": 500,
        "layer_norm_epsilon": 1e-4,
        "bos_token_id": 1,
        "eos_token_id": 2,
    } | changes


def small_llama(**changes):
    return decoder("llama", 4, 2, 64, 136) | changes


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
