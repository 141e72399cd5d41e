#include "backends/cpu/simd/ceilings.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

namespace bolide::cpu::simd {
namespace {

template <class Work>
double least_seconds(const Work& work) {
  constexpr int kTries = 5;
  double least = INFINITY;
  for (int i = 0; i < kTries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

// Reads one byte of each cache line, from more memory than the caches hold.
double read_rate(CpuDevice& device) {
  constexpr std::int64_t kMostBytes = 256 << 20, kPieceBytes = 1 << 20, kLineBytes = 64;
  const std::int64_t pieces = std::min(kMostBytes, device.info().free_bytes / 4) / kPieceBytes + 1;
  const Buffer memory = device.allocate(pieces * kPieceBytes);
  device.pool().for_each(pieces,
                         [&](std::int64_t piece) { std::memset(&memory[piece * kPieceBytes], 1, kPieceBytes); });
  const double seconds = least_seconds([&] {
    device.pool().for_each(pieces, [&](std::int64_t piece) {
      const volatile std::byte* const first = &memory[piece * kPieceBytes];
      for (std::int64_t at = 0; at < kPieceBytes; at += kLineBytes) [[maybe_unused]]
        const std::byte read = first[at];
    });
  });
  return static_cast<double>(pieces * kPieceBytes) / seconds;
}

// Repeats the tallest tile on one step of a panel, so that nothing leaves the first cache.
double product_rate(CpuDevice& device, DType dtype) {
  constexpr int kItemsPerThread = 16, kTilesPerItem = 256;
  const ProductRoutines& product = device.routines().product(dtype);
  const int items = kItemsPerThread * device.pool().threads(), steps = product.operand_depth() / depth_per_step(dtype);
  const double seconds = least_seconds([&] {
    device.pool().for_each(items, [&](std::int64_t) {
      alignas(64) const std::byte zeros[kMaxTileRows * kOperandRowBytes] = {};
      alignas(64) float sums[kMaxTileRows * kPanelWidth];
      const Tile tile{.operand = zeros,
                      .panel = zeros,
                      .stride = 0,
                      .steps = steps,
                      .sums = sums,
                      .sums_stride = kPanelWidth,
                      .prefetch = zeros};
      for (int i = 0; i < kTilesPerItem; ++i) product.multiply[product.tile_rows](tile);
    });
  });
  return 2.0 * items * kTilesPerItem * product.tile_rows * kPanelWidth * product.operand_depth() / seconds;
}

}  // namespace

Ceilings measure_ceilings(CpuDevice& device, DType dtype) {
  return {.bytes_per_second = read_rate(device), .flops_per_second = product_rate(device, dtype)};
}

}  // namespace bolide::cpu::simd
