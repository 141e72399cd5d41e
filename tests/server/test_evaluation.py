"""lm-evaluation-harness scores real GPT-2 alike through the server and through transformers.

Skipped unless tests/requirements-evaluation.txt is installed.
"""

import json
import os

import pytest

os.environ["HF_DATASETS_OFFLINE"] = "1"  # Or it reports each load of local data to a counter on the web.
lm_eval = pytest.importorskip("lm_eval")
TaskManager = pytest.importorskip("lm_eval.tasks").TaskManager

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Peru": "Lima", "Côte d'Ivoire": "Yamoussoukro"}
TASKS = {
    "choose": {
        "output_type": "multiple_choice",
        "doc_to_choice": list(CAPITALS.values()),
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "last_word": {
        "output_type": "loglikelihood",
        "doc_to_target": " {{city}}",
        "metric_list": [{"metric": "acc"}, {"metric": "perplexity"}],
    },
    "write": {
        "output_type": "generate_until",
        "generation_kwargs": {"until": ["\n", ".", ",", ";", "!"], "max_gen_toks": 8, "do_sample": False},
        "filter_list": [{"name": "none", "filter": [{"function": "remove_whitespace"}, {"function": "take_first"}]}],
        "metric_list": [{"metric": "exact_match"}],
    },
}


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    data = folder / "capitals.jsonl"
    data.write_text(
        "".join(json.dumps({"country": country, "city": city}) + "\n" for country, city in CAPITALS.items())
    )
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(folder)},
        "test_split": "test",
        "description": "The capital of Spain is Madrid.\nThe capital of Germany is Berlin.\n" * 5,
        "doc_to_text": "The capital of {{country}} is",
        "doc_to_target": "{{city}}",
    }

    def run(back_end, **arguments):
        tasks = [common | {"task": name} | task for name, task in TASKS.items()]
        manager = TaskManager(include_defaults=False)
        arguments["max_length"] = 1024
        result = lm_eval.simple_evaluate(back_end, arguments, tasks=tasks, task_manager=manager, bootstrap_iters=0)
        scores = {
            (name, metric): value
            for name in TASKS
            for metric, value in result["results"][name].items()
            if isinstance(value, float)
        }
        samples = [sample for name in TASKS for sample in sorted(result["samples"][name], key=lambda s: s["doc_id"])]
        return scores, [answer for sample in samples for answer in sample["filtered_resps"]]

    return run


@pytest.fixture(scope="module")
def expected(evaluate, hub_model):
    return evaluate("hf", pretrained=str(hub_model("openai-community/gpt2")), dtype="float32", device="cpu")


@pytest.mark.parametrize("options", [{"tokenizer_backend": "remote"}, {"num_concurrent": 64}, {"batch_size": 8}])
def test_the_scores_are_those_of_transformers(gpt2, hub_model, evaluate, expected, options):
    local = {"tokenizer_backend": "huggingface", "tokenizer": str(hub_model("openai-community/gpt2"))}
    scores, answers = evaluate(
        "local-completions", model="gpt2", base_url=gpt2.url + "/v1/completions", **local | options
    )
    assert len(scores) == 5 and scores == pytest.approx(expected[0], rel=1e-3)
    gaps = []
    for ours, theirs in zip(answers, expected[1], strict=True):
        if isinstance(ours, str):
            assert ours == theirs
        else:
            assert ours[1] == theirs[1]
            gaps.append(abs(ours[0] - theirs[0]))
    print(f"{scores}: {len(gaps)} log-likelihoods, at most {max(gaps):.1e} apart")
    assert max(gaps) < 1e-3
