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

# shards NAME COUNT COMMAND...
shards() {
  for ((shard = 0; shard < $2; ++shard)); do
    start "$1$shard" env GTEST_TOTAL_SHARDS="$2" GTEST_SHARD_INDEX="$shard" "${@:3}" --gtest_brief=1
  done
}

kernels=$BOLIDE_BIN/backends_test
shards kernels 3 "$kernels" --gtest_filter='*cuda'
shards memcheck 4 compute-sanitizer --error-exitcode=1 "$kernels" \
  --gtest_filter='*.bf16_cuda:*in72*cuda:sample*1001*cuda-*131072*:*out20000*'
# The driver then compiles the code for Ampere, which takes about a minute.
shards ampere 3 env CUDA_FORCE_PTX_JIT=1 "$kernels" --gtest_filter='*.bf16_cuda:*in72*cuda:sample*1001*cuda'
for program in engine low_rank choices; do start $program "$BOLIDE_BIN/${program}_test" --gtest_brief=1; done
start ampere_engine env CUDA_FORCE_PTX_JIT=1 "$BOLIDE_BIN/engine_test" --gtest_brief=1
# Races show only where every multiprocessor has work.
start tilings "$BOLIDE_BIN/linear_tilings" fp8,twelve,w4 40,800 append:6144x4096 gate:28672x4096 residual:4096x4096
start parity python -m pytest -q -n 4 -p no:benchmark tests/parity tests/backends tests/quantize \
  --ignore tests/parity/test_adapters.py --ignore tests/parity/test_quantizers.py \
  --ignore tests/parity/test_gguf.py

status=0
for job in "${pids[@]}"; do
  if wait "${job%:*}"; then echo "${job#*:} passed"; else echo "${job#*:} FAILED"; status=1; fi
  tail -n 2 "$logs/${job#*:}.log"
done
exit $status
