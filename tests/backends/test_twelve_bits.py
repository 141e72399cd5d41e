"""Every matrix of a trained model comes back from the 12-bit packing."""

import os
import subprocess

import pytest


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="HF_HUB_OFFLINE is set")
def test_real_checkpoint(binaries, hub_model):
    device = os.environ.get("BOLIDE_TEST_DEVICE", "cpu")
    result = subprocess.run(
        [binaries / "backends_test", f"--gtest_filter=twelve_bits_checkpoint.bf16_{device}"],
        env=os.environ | {"BOLIDE_TEST_CHECKPOINT": str(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{30 * 7 + 1} matrices came back" in result.stdout
