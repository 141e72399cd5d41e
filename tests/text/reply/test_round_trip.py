"""A turn that a published template renders is parsed back to what went in."""

import json
import os.path
import re

import pytest
from text.reply.formats import tool

# The format, and what ends the turn if that is not the end-of-sequence token.
TEMPLATES = {
    "ByteDance-Seed-OSS": ("seed", "<seed:eos>"),
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": ("plain JSON", "<|END_RESPONSE|>"),
    "GLM-4.6": ("glm", None),
    "GLM-5.2": ("glm", None),
    "HuggingFaceTB-SmolLM3-3B": ("plain JSON", "<|im_end|>"),
    # These two change a list as they render a call, which transformers forbids too.
    "Kimi-K2-Instruct": ("plain JSON", "<|im_end|>"),
    "Kimi-K2-Thinking": ("plain JSON", "<|im_end|>"),
    "MiMo-VL": ("hermes", "<|im_end|>"),
    "Mistral-Small-3.2-24B-Instruct-2506": ("mistral", None),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": ("qwen-xml", "<|im_end|>"),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": ("hermes", "<|im_end|>"),
    "Qwen-QwQ-32B": ("hermes", "<|im_end|>"),
    "Qwen-Qwen2.5-7B-Instruct": ("hermes", "<|im_end|>"),
    "Qwen-Qwen3-0.6B": ("hermes", "<|im_end|>"),
    "Qwen3-Coder": ("qwen-xml", "<|im_end|>"),
    "Qwen3.5-4B": ("qwen-xml", "<|im_end|>"),
    # This one adds the arguments to a string, which fails in transformers too.
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": ("plain JSON", "<｜end▁of▁sentence｜>"),
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": ("deepseek-r1", "<｜end▁of▁sentence｜>"),
    "deepseek-ai-DeepSeek-V3.1": ("deepseek-v3.1", "<｜end▁of▁sentence｜>"),
    "deepseek-ai-DeepSeek-V3.2": ("deepseek-v3.2", "<｜end▁of▁sentence｜>"),
    "google-gemma-2-2b-it": ("plain JSON", "<end_of_turn>"),
    "google-gemma-3": ("plain JSON", "<end_of_turn>"),
    "google-gemma-4-31B-it": ("gemma", None),
    "meetkai-functionary-medium-v3.1": ("functionary", "<|eom_id|>"),
    "meta-llama-Llama-3.1-8B-Instruct": ("llama3", "<|eot_id|>"),
    "meta-llama-Llama-3.2-3B-Instruct": ("llama3", "<|eot_id|>"),
    "microsoft-Phi-3.5-mini-instruct": ("plain JSON", "<|end|>"),
    "mistralai-Mistral-Nemo-Instruct-2407": ("mistral-list", None),
    "openai-gpt-oss-120b": ("harmony", None),
}
ARGUMENTS = {
    "code": "007",
    "count": -12,
    "edits": [{"at": 1.5, "new": "x < y", "old": None}],
    "force": True,
    "text": '\tif a:\n    say("鬱 🦩 \\n", \'}\')  # </think> </tool_call> [ARGS] <|"|> <|end|>\n',
}
TYPES = {"code": "string", "count": "integer", "edits": "array", "force": "boolean", "text": "string"}
TOOLS = [
    tool("fs.write-file", **{name: {"type": kind, "description": name} for name, kind in TYPES.items()}),
    {"type": "function", "function": {"name": "wait"}},
]
QUESTION = [{"role": "user", "content": "Go on."}]
REASONING = "First this.\n\nThen that."
THINKING = {"enable_thinking": True}


def turn(calls):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    calls = [{"id": f"call_{index}", "type": "function", "function": f} for index, f in enumerate(functions)]
    return {"role": "assistant", "content": None, "reasoning_content": REASONING, "tool_calls": calls}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_rendered_turn_is_parsed_back(parse, public_data, name):
    [path] = (public_data / "chat-templates").glob(name + ".*")
    source = json.loads(path.read_text())["chat_template"] if path.suffix == ".json" else path.read_text()
    form, end = TEMPLATES[name]
    calls = [("fs.write-file", ARGUMENTS), ("wait", {})][: 1 if form in ("llama3", "harmony", "plain JSON") else 2]
    options = {"tools": TOOLS, "variables": THINKING}
    prompt = parse(source, messages=QUESTION, **options).prompt
    whole = parse(source, messages=[*QUESTION, turn(calls)], add_generation_prompt=False, **options).prompt

    # Some templates open the reasoning in a prompt, but show none in a finished turn.
    opened = re.search(r"<think>\s*$", prompt)
    reply = whole[len(os.path.commonprefix([prompt[: opened.start()] if opened else prompt, whole])) :]
    reply = reply[: reply.rindex(end)] if end else reply
    reply = reply.removeprefix("<|START_RESPONSE|>")
    if opened and "</think>" not in re.sub("«.*?»", "", reply, flags=re.S):
        reply = f"{REASONING}\n</think>\n\n{reply}"

    parsed = parse(source, reply, QUESTION, **options)
    assert (parsed.format, parsed.content) == (form, "")
    assert parsed.reasoning == (REASONING if "First this" in reply else "")
    assert parsed.calls == calls and not any(parsed.incomplete)
    assert "fs.write-file" in prompt

    results = [{"role": "tool", "tool_call_id": f"call_{index}", "content": "Done!"} for index in range(len(calls))]
    assert parse(source, messages=[*QUESTION, turn(calls), *results], **options).prompt.count("Done!") == len(calls)
