#!/usr/bin/env bash
# Checks formatting, module boundaries, types and common faults. Needs the Python tools that `./run test` installs.
set -euo pipefail
cd "$(dirname "$0")/.."

find include src tests bench -regex '.*\.\(h\|cpp\|cu\|cuh\)' -print0 | xargs -0 clang-format-19 --dry-run --Werror
python tools/check_modules.py .
ruff format --check --quiet
ruff check --quiet
mypy
# Most of clang-tidy's time goes to library headers, so it reads each target's files as one. Names in their anonymous
# namespaces must therefore differ.
cmake --preset lint --log-level=WARNING >/dev/null
run-clang-tidy-19 -p build/lint -quiet -j "$(nproc)" '\.(cpp|cxx)$'
