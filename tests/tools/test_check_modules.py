import subprocess
import sys
from pathlib import Path

import pytest

CHECKER = Path(__file__).resolve().parents[2] / "tools/check_modules.py"


@pytest.mark.parametrize(
    ("path", "include", "allowed"),
    [
        ("src/executor/a.cpp", '"ops/step.h"', True),
        ("src/backends/cuda/a.cu", "<cuda_bf16.h>", True),
        ("src/server/a.cpp", '"bolide/engine.h"', True),
        ("src/server/a.cpp", '"engine/load.h"', False),
        ("src/compiler/a.cpp", '"backends/cpu/cpu_backend.h"', False),
        ("src/compiler/a.cpp", "<cache/page_pool.h>", False),
        ("src/ir/a.cpp", '"../ops/step.h"', False),
        ("src/engine/a.cpp", "<cuda_runtime.h>", False),
        ("src/unknown/a.cpp", "<vector>", False),
        ("include/bolide/a.h", "<fmt/core.h>", False),
    ],
)
def test_boundaries(tmp_path, path, include, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {include}\n")
    result = subprocess.run([sys.executable, CHECKER, tmp_path], capture_output=True, text=True)
    assert (result.returncode == 0, path not in result.stderr) == (allowed, allowed)
