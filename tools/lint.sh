#!/usr/bin/env bash
# tools/lint.sh BUILD   checks formatting, module boundaries and types; BUILD is a configured build folder.
set -euo pipefail
cd "$(dirname "$0")/.."

find include src tests bench -regex '.*\.\(h\|cpp\|cu\|cuh\)' -print0 | xargs -0 clang-format-19 --dry-run --Werror
python tools/check_modules.py .
ruff format --check --quiet
ruff check --quiet
mypy
# This clang cannot parse CUDA 13's device headers, so nvcc's own warnings are errors there instead.
run-clang-tidy-19 -p "$1" -quiet -j "$(nproc)" '\.(cpp|cxx)$'
