"""Checks that each module includes only the modules that docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A module may include these, and whatever these may.
USES: dict[str, list[str]] = {
    "core": [],
    "ir": ["core"],
    "decoding": ["core"],
    "weights": ["core"],
    "text": ["core"],
    "ops": ["ir", "decoding"],
    "runtime": ["ops"],
    "backends/cpu": ["runtime"],
    "backends/cuda": ["runtime"],
    "compiler": ["runtime"],
    "cache": ["runtime"],
    "nn": ["ops", "weights"],
    "models": ["nn"],
    "executor": ["cache"],
    "quantize": ["compiler", "weights"],
    "engine": ["backends/cpu", "backends/cuda", "compiler", "executor", "models", "quantize", "text"],
    "server": ["core", "text"],
    "cli": ["server"],
}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
CUDA_HEADER = re.compile(r"cuda|cublas|cudnn|cub/|nccl|nvrtc")


def module_of(path: str) -> str | None:
    return next((module for module in USES if path.startswith(module + "/")), None)


def reachable(module: str) -> set[str]:
    return {module}.union(*map(reachable, USES[module]))


def sources(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.rglob("*")) if path.suffix in (".h", ".cpp", ".cu", ".cuh"))


def violations(root: Path) -> Iterator[str]:
    for path in sources(root / "include"):
        for _, header in INCLUDE.findall(path.read_text()):
            if "." in header and not header.startswith("bolide/"):
                yield f"{path}: the public API may not include {header}"
    for path in sources(root / "src"):
        module = module_of(path.relative_to(root / "src").as_posix())
        if module is None:
            yield f"{path}: belongs to no module"
            continue
        for bracket, header in INCLUDE.findall(path.read_text()):
            if bracket == '"' or module_of(header):
                allowed = header.startswith("bolide/") or module_of(header) in reachable(module)
            else:
                allowed = module == "backends/cuda" or not CUDA_HEADER.match(header)
            if not allowed:
                yield f"{path}: {module} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
