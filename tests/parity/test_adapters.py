"""Logits with adapters that peft has saved, against peft's."""

import json
import subprocess

import peft
import pytest
import torch
from parity.configs import VOCABULARY, decoder, gpt2, small_llama
from parity.harness import DEVICE, Refused, Request, load_model, make_checkpoint, random_requests
from parity.schemes import SCHEMES, write_checkpoint
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:The following alpha_pattern keys")

EVERY_LAYER = {"r": 16, "lora_alpha": 8, "target_modules": "all-linear"}
LLAMA_ADAPTERS = {
    "every layer": EVERY_LAYER,
    "usual": {"r": 8, "target_modules": ["q_proj", "v_proj"], "use_rslora": True, "lora_alpha": 3},
    "patterns": {
        "r": 4,
        "lora_alpha": 2,
        "target_modules": r".*\.(k|v|up|down)_proj",
        "exclude_modules": ["layers.0.mlp.down_proj"],
        "rank_pattern": {"layers.1.self_attn.v_proj": 40, "v_proj": 1, r"^model\.layers\.0\..*up_proj": 70},
        "alpha_pattern": {"up_proj": 30, "proj": 1000},
    },
    "head": {"r": 5, "lora_alpha": 4, "target_modules": ["lm_head", "gate_proj"]},
    "one layer": {"r": 256, "lora_alpha": 128, "target_modules": ["o_proj", "k_proj"], "layers_to_transform": [1]},
}
FAMILIES = {
    "llama": (small_llama(), LLAMA_ADAPTERS),
    "qwen3": (decoder("qwen3", 2, 1, 128, 132, tie_word_embeddings=True), {"every layer": EVERY_LAYER}),
    "gpt2": (
        gpt2(2, 64),
        {"every layer": EVERY_LAYER, "head": {"r": 3, "lora_alpha": 2, "target_modules": ["c_attn", "lm_head"]}},
    ),
}


@torch.no_grad()
def save_adapter(base, folder, config):
    model = peft.get_peft_model(base, config)
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.normal_(0, parameter.shape[-1] ** -0.5)
        elif "prompt_encoder" in name:
            parameter.normal_(0, 0.2)
    model.save_pretrained(folder)
    return str(folder)


def lora(**settings):
    return peft.LoraConfig(task_type="CAUSAL_LM", **settings)


def plain(folder):
    return lambda dtype="float32", device="cpu": load_model(folder, dtype, device)


def adapted(base, adapter):
    # By default peft would compute the adapter's share in float32, whatever the model's type.
    return lambda *how: peft.PeftModel.from_pretrained(base(*how), adapter, autocast_adapter_dtype=False).eval()


def requests_for(adapters, lengths):
    """The same prompts for each adapter and for the base model, interleaved."""
    return [Request(r.prompt, adapter=name) for r in random_requests(VOCABULARY, lengths) for name in ["", *adapters]]


def results_of(results, name):
    return [result for result in results if result.request.adapter == name]


@pytest.mark.parametrize(
    ("family", "dtype"),
    [(family, dtype) for family in FAMILIES for dtype in ["float32", "bfloat16"]] + [("gpt2", "float16")],
)
def test_many_adapters_in_one_batch(bolide, check, tmp_path, family, dtype):
    config, settings = FAMILIES[family]
    base = plain(folder := make_checkpoint(tmp_path / "model", config))
    adapters = {name: save_adapter(base(), tmp_path / name, lora(**own)) for name, own in settings.items()}
    results = bolide.run(folder, requests_for(adapters, [37, 1]), dtype=dtype, adapters=adapters)
    check(base, results_of(results, ""), dtype)
    for name, adapter in adapters.items():
        check(adapted(base, adapter), results_of(results, name), dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("awq", "bfloat16"),
        ("compressed-fp8-dynamic", "bfloat16"),
        ("compressed-w8a8", "float32"),
        ("gptq-4-act-order", "float32"),
        ("gptq-gpt2", "float32"),
        ("modelopt-awq", "float32"),
        ("modelopt-smoothquant", "bfloat16"),
    ],
)
def test_over_a_quantized_base(bolide, check, tmp_path, name, dtype):
    scheme = SCHEMES[name]
    folder, base = write_checkpoint(scheme, tmp_path)
    adapter = save_adapter(base("float32", "cpu"), tmp_path / "adapter", lora(**EVERY_LAYER))
    lengths = [1, 2, 3] * 3 if scheme.rounds and dtype == "float32" else [37, 1]
    results = bolide.run(folder, requests_for(["a"], lengths), dtype=dtype, adapters={"a": adapter})
    check(adapted(base, adapter), results_of(results, "a"), dtype, rounds=scheme.rounds)


def test_on_real_gpt2_whose_checkpoint_has_no_prefix(binaries, bolide, check, hub_model, tmp_path):
    base = plain(folder := hub_model("openai-community/gpt2"))
    adapter = save_adapter(base(), tmp_path / "adapter", lora(r=8, lora_alpha=1))
    results = bolide.run(folder, [Request([464, 3139, 286, 4881, 318], adapter="a")], adapters={"a": adapter})
    check(adapted(base, adapter), results, "float32")

    def generate(*flags):
        command = [binaries / "bolide", "generate", folder, "--device", DEVICE, "-p", "The capital of France is"]
        return subprocess.run([*command, "--max-tokens", "8", *flags], capture_output=True, text=True, timeout=120)

    text = Tokenizer.from_file(str(folder / "tokenizer.json")).decode(results[0].tokens).strip()
    assert generate("--lora", f"a={adapter}").stdout.strip() == text != generate().stdout.strip()
    two = ["--lora", f"a={adapter}", "--lora", f"b={adapter}"]
    assert generate(*two, "--adapter", "b").stdout.strip() == text
    assert "choose one with --adapter" in generate(*two).stderr
    assert "must be NAME=PATH" in generate("--lora", adapter).stderr


def prompted(base, adapter):
    """peft puts the virtual tokens before a prompt; the tokens that follow go to the model itself."""

    def load(*how):
        model = adapted(base, adapter)(*how)

        def forward(tokens, past_key_values=None, **options):
            run = model if past_key_values is None else model.base_model
            output = run(input_ids=tokens, past_key_values=past_key_values, **options)
            output.logits = output.logits[:, -tokens.shape[1] :]
            return output

        return forward

    return load


@pytest.mark.parametrize(("family", "dtype"), [("llama", "float32"), ("llama", "bfloat16"), ("gpt2", "float32")])
def test_soft_prompts(bolide, check, tmp_path, family, dtype):
    base = plain(folder := make_checkpoint(tmp_path / "model", FAMILIES[family][0]))
    configs = {
        "tuned": peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=70),
        "encoded": peft.PromptEncoderConfig(task_type="CAUSAL_LM", num_virtual_tokens=3, encoder_hidden_size=16),
    }
    adapters = {name: save_adapter(base(), tmp_path / name, config) for name, config in configs.items()}
    requests = requests_for(adapters, [9, 1])
    again = [Request(request.prompt, echo=False, adapter=request.adapter) for request in requests]
    results = bolide.run(folder, requests, again, dtype=dtype, adapters=adapters, max_step_tokens=24)
    check(base, results_of(results, ""), dtype)
    for name, adapter in adapters.items():
        check(prompted(base, adapter), results_of(results, name), dtype)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (lambda: lora(use_dora=True), "use_dora"),
        (lambda: lora(lora_bias=True), "lora_bias"),
        (lambda: lora(init_lora_weights="pissa"), "init_lora_weights is pissa"),
        (lambda: lora(modules_to_save=["lm_head"]), "modules_to_save"),
        (lambda: lora(trainable_token_indices=[1]), "trainable_token_indices"),
        (lambda: lora(alora_invocation_tokens=[1]), "alora_invocation_tokens"),
        (lambda: lora(layer_replication=[[0, 2], [1, 2]]), "layer_replication"),
        (lambda: lora(bias="all"), r"stores \S+\.bias"),
        (lambda: lora(target_modules=["embed_tokens"]), "lora_embedding_A"),
        (lambda: lora(r=257), "at most 256, found 257"),
        (lambda: peft.LoraConfig(task_type="FEATURE_EXTRACTION"), "FEATURE_EXTRACTION"),
        (lambda: peft.IA3Config(task_type="CAUSAL_LM"), "IA3"),
        (lambda: peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "PREFIX_TUNING"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(bolide, tmp_path, config, reason):
    folder = make_checkpoint(tmp_path / "model", small_llama(attention_bias=True))
    adapter = save_adapter(plain(folder)(), tmp_path / "adapter", config())
    with pytest.raises(Refused, match=f"the adapter 'mine'.*{reason}"):
        bolide.run(folder, [], adapters={"mine": adapter})


def test_edited_files(bolide, tmp_path):
    folder = make_checkpoint(tmp_path / "model", small_llama())
    adapter = tmp_path / "adapter"
    adapters = {"a": save_adapter(plain(folder)(), adapter, lora(**LLAMA_ADAPTERS["head"]))}
    settings = json.loads((adapter / "adapter_config.json").read_text())
    for change, reason in [
        ({"r": 6}, "the rank 6, but"),
        ({"target_modules": ["lm_head"]}, "target_modules leaves out model.layers.0.mlp.gate_proj"),
        ({"rank_pattern": {"(": 1}}, "not a regular expression"),
    ]:
        (adapter / "adapter_config.json").write_text(json.dumps(settings | change))
        with pytest.raises(Refused, match=reason):
            bolide.run(folder, [], adapters=adapters)
    (adapter / "adapter_config.json").write_text(json.dumps(settings, indent=1), encoding="utf-8-sig", newline="\r\n")
    bolide.run(folder, [], adapters=adapters)

    tensors = {name: tensor.clone() for name, tensor in load_file(adapter / "adapter_model.safetensors").items()}
    tensors["base_model.model.lm_head.base_layer.weight"][-1] *= 1.1
    save_file(tensors, adapter / "adapter_model.safetensors")
    with pytest.raises(Refused, match="base_layer.weight differs from the model's own"):
        bolide.run(folder, [], adapters=adapters)
