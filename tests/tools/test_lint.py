"""clang-tidy reaches every file, although it is given only the files that include them."""

import json
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_a_fault_is_found_in_any_included_file(tmp_path):
    names = ["include/bolide/a.h", "src/core/b.h", "src/core/c.cpp", "tests/core/d.cpp", "bench/e.cpp"]
    for index, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"int* pointer{index} = 0;\n")
    (tmp_path / "unity.cxx").write_text("".join(f'#include "{tmp_path / name}"\n' for name in names))
    command = ["clang-tidy-19", f"--config-file={ROOT / '.clang-tidy'}", tmp_path / "unity.cxx", "--"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert [name for name in names if f"{name}:1:" not in result.stdout] == []


def test_every_source_is_linted(tmp_path):
    subprocess.run(["cmake", "--preset", "lint", "-B", tmp_path, "-DBOLIDE_CUDA=OFF"], cwd=ROOT, check=True)
    units = {Path(entry["file"]) for entry in json.loads((tmp_path / "compile_commands.json").read_text())}
    linted = units | {
        Path(name).resolve() for unit in units for name in re.findall('#include "(/.*)"', unit.read_text())
    }
    sources = [path for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.cpp")]
    assert [path for path in sources if path not in linted and "cuda" not in path.relative_to(ROOT).as_posix()] == []
