#!/usr/bin/env bash
# tools/gpu_tests.sh BIN LOGS   runs the tests that need a GPU, which CI does not have.
# BIN holds the programs of a test build. Python needs torch, transformers, pytest and pytest-xdist.
set -uo pipefail
BOLIDE_BIN=$(realpath "$1")
logs=$(realpath "$2")
export BOLIDE_BIN BOLIDE_TEST_DEVICE=cuda OMP_NUM_THREADS=2
cd "$(dirname "$0")/.."

pids=()
start() {
  "${@:2}" >"$logs/$1.log" 2>&1 &
  pids+=("$!:$1")
}

start kernels "$BOLIDE_BIN/backends_test" --gtest_brief=1 --gtest_filter='*cuda'
start engine "$BOLIDE_BIN/engine_test" --gtest_brief=1
start memcheck compute-sanitizer --error-exitcode=1 "$BOLIDE_BIN/backends_test" --gtest_brief=1 \
  --gtest_filter='*in72*.bf16_cuda:*in200*.bf16_cuda:model*.bf16_cuda:*mixed_size128*.bf16_cuda:sample*1001*cuda'
start parity python -m pytest -q -n 6 -p no:benchmark tests/parity tests/backends tests/quantize \
  --ignore tests/parity/test_quantizers.py \
  --ignore tests/parity/test_gguf.py

status=0
for job in "${pids[@]}"; do
  if wait "${job%:*}"; then echo "${job#*:} passed"; else echo "${job#*:} FAILED"; status=1; fi
  tail -n 2 "$logs/${job#*:}.log"
done
exit $status
