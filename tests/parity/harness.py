"""Random checkpoints, and the comparison of Bolide's logits with those of transformers."""

import copy
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

DEVICE = os.environ.get("BOLIDE_TEST_DEVICE", "cpu")
NEW_TOKENS = 8
# The largest float32 error that passes, as a share of the logits' spread.
FLOAT32_TOLERANCE = 5e-4

torch.backends.cuda.matmul.allow_tf32 = False
torch.set_num_threads(1)  # These models are too small to gain from more.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@torch.no_grad()
def randomize(model):
    """Leaves no parameter neutral. Attention scores spread by about 2, so that a few keys get most of the weight."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.3)
        elif parameter.ndim == 1:
            parameter.normal_(1, 0.3)
        else:
            is_conv1d = ".c_" in name
            parameter.normal_(0, parameter.shape[0 if is_conv1d else 1] ** -0.5)
        if any(part in name for part in ("q_proj", "k_proj", "q_norm", "k_norm", "c_attn")):
            parameter *= 1.35


def write_config(folder, config):
    (folder / "config.json").write_text(json.dumps(config))


def make_checkpoint(folder, config, dtype="float32", shard_size="50GB", respell=False, device="cpu"):
    """`config` is saved as it is written here, or with `respell` as transformers writes it."""
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**copy.deepcopy(config)))
    randomize(model)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    if not respell:
        write_config(folder, config | {"architectures": [type(model).__name__], "torch_dtype": dtype})
    return folder


@dataclass
class Request:
    prompt: list[int]
    echo: bool = True  # Whether the prompt's positions are compared too.
    adapter: str = ""


def random_requests(vocabulary, lengths, echo=True):
    generator = np.random.default_rng(0)
    return [Request(generator.integers(vocabulary, size=length).tolist(), echo) for length in lengths]


@dataclass
class Result:
    request: Request
    cached_tokens: int
    tokens: list[int]
    logits: np.ndarray  # With `echo`, a row for each token but the prompt's first; otherwise for each new token.


class Refused(Exception):
    pass


@dataclass
class Bolide:
    tool: Path
    scratch: Path

    def run(self, folder, *waves, **options):
        """The requests of a wave run at once, and each wave after the one before."""
        options = {"model": str(folder), "device": DEVICE, "kv_cache_tokens": 4096} | options
        lines = [[" ".join(map(str, [NEW_TOKENS, int(r.echo), *r.prompt, r.adapter])) for r in wave] for wave in waves]
        output = self.scratch / "logits.bin"
        done = subprocess.run(
            [self.tool, json.dumps(options), output],
            input="\n\n".join(map("\n".join, lines)),
            capture_output=True,
            text=True,
            timeout=300,
        )
        if done.returncode == 1:
            raise Refused(done.stderr)
        assert done.returncode == 0, done.stderr

        results = []
        with output.open("rb") as file:
            for request in (request for wave in waves for request in wave):
                cached, count, rows, vocabulary = np.fromfile(file, np.int32, 4).tolist()
                tokens = np.fromfile(file, np.int32, count).tolist()
                logits = np.fromfile(file, np.float32, rows * vocabulary).reshape(rows, vocabulary)
                assert count == NEW_TOKENS
                assert (logits[-count:][range(count), tokens] == logits[-count:].max(1)).all(), "not the greedy tokens"
                results.append(Result(request, cached, tokens, logits))
        output.unlink()
        return results


def load_model(folder, dtype, device):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype)).to(device)


@torch.no_grad()
def reference_logits(folder, results, dtype, device="cpu"):
    """What transformers gives for each prompt at once, and then for Bolide's tokens one by one.

    `folder` may also be a function of dtype and device that returns the model.
    """
    model = folder(dtype, device) if callable(folder) else load_model(folder, dtype, device)
    rows = []
    for result in results:
        # Dynamic RoPE remembers the longest sequence until it sees a short one.
        model(torch.tensor([[0]], device=device))
        cache = None
        for tokens in [result.request.prompt] + [[token] for token in result.tokens[:-1]]:
            output = model(torch.tensor([tokens], device=device), past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            rows.append(output.logits[0, 0 if result.request.echo else -1 :].float().cpu().numpy())
    return np.concatenate(rows)


def check_logits(folder, results, dtype, device="cpu", rounds=False):
    """Fails unless the results, computed in `dtype`, are close enough. Returns the measured errors, as text.

    In a model that `rounds` activations, a difference in the last bit now and then picks another code, which changes
    the rest of that request by as much as the rounding itself does. The other rows must still agree in float32.
    """
    exact = reference_logits(folder, results, "float32", device)
    ours = np.concatenate([result.logits for result in results])
    assert ours.shape == exact.shape
    spread = exact.std(axis=1).mean()
    if dtype == "float32" and rounds:
        errors = np.abs(ours - exact).max(axis=1) / spread
        agreeing = (errors <= FLOAT32_TOLERANCE).mean()
        summary = f"{agreeing:.0%} of rows agree, and the largest error is {errors.max():.1e} of the logits' spread"
        assert agreeing >= 0.3 and errors.max() < 1, summary
        return summary
    if dtype == "float32":
        error = np.abs(ours - exact).max() / spread
        summary = f"largest error {error:.1e} of the logits' spread"
        assert error <= FLOAT32_TOLERANCE, summary
        return summary

    def row_errors(logits):
        return np.sqrt(np.square(logits - exact).mean(axis=1)) / spread

    our_rows, their_rows = row_errors(ours), row_errors(reference_logits(folder, results, dtype, device))
    decoded = np.concatenate([np.arange(len(r.logits)) > len(r.logits) - NEW_TOKENS for r in results])
    our_error, their_error = (np.sqrt(np.square(rows).mean()) for rows in (our_rows, their_rows))
    decoding = np.linalg.norm(our_rows[decoded]) / np.linalg.norm(their_rows[decoded])
    worst_row = our_rows.max() / their_rows.max()
    summary = (
        f"RMS error {our_error:.1e}, transformers {their_error:.1e}: "
        f"{our_error / their_error:.2f}x (decoding {decoding:.2f}x, worst row {worst_row:.2f}x)"
    )
    # The mean could hide a fault in a few rows. Those figures rest on fewer samples, so they get more room.
    assert our_error <= 1.5 * their_error and decoding <= 2 and worst_row <= 3, summary
    return summary
