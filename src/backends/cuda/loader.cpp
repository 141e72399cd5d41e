#include "backends/cuda/loader.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>
#include <vector>

#include "backends/cuda/check.h"
#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/packing.h"
#include "core/host.h"

namespace bolide::cuda {
namespace {

constexpr std::int64_t kPieceBytes = 2 << 20;
// More threads than this add nothing once the bus is full.
constexpr int kMostThreads = 16;
constexpr int kBuffersPerThread = 2;

struct Piece {
  const PlacedConstant* placed;
  std::int64_t first_row;
  std::int64_t rows;

  const Weight& weight() const { return *placed->constant.weight; }
  std::int64_t bytes() const { return rows * weight().row_bytes(); }
};

std::vector<Piece> cut_into_pieces(std::span<const PlacedConstant> constants) {
  std::vector<Piece> pieces;
  for (const PlacedConstant& placed : constants) {
    const Weight& weight = *placed.constant.weight;
    const std::int64_t rows = std::max<std::int64_t>(1, kPieceBytes / (weight.row_bytes() * kStripRows)) * kStripRows;
    for (std::int64_t first = 0; first < weight.rows(); first += rows) {
      pieces.push_back({&placed, first, std::min(rows, weight.rows() - first)});
    }
  }
  return pieces;
}

struct Destination {
  std::byte* base;
  OverflowRows overflow;
};

void send(const Piece& piece, Queue& queue, std::byte* pinned, std::byte* unpacked, const Destination& destination) {
  const Weight& weight = piece.weight();
  const std::optional<WeightLayout> layout = layout_of(piece.placed->constant);
  std::byte* start = destination.base + piece.placed->offset;
  weight.read(piece.first_row, piece.rows, pinned);
  check(cudaMemcpyAsync(layout ? unpacked : start + piece.first_row * weight.row_bytes(), pinned, piece.bytes(),
                        cudaMemcpyHostToDevice, queue.stream()),
        "loading weights");
  if (!layout) return;
  const auto strip_at = [&](std::int64_t row) { return start + divide_up(row, kStripRows) * layout->strip_bytes(); };
  queue.fence();
  launch_problem(
      queue, PackProblem{weight.dtype(), weight.format().value_or(Format{}), *layout, static_cast<int>(piece.rows),
                         static_cast<int>(weight.columns()), unpacked, strip_at(piece.first_row),
                         reinterpret_cast<float*>(strip_at(weight.rows())) + piece.first_row, destination.overflow});
}

void send_all(Device& device, std::span<const PlacedConstant> constants, const Destination& destination) {
  const std::vector<Piece> pieces = cut_into_pieces(constants);
  if (pieces.empty()) return;
  const std::int64_t buffer_bytes = round_up(std::ranges::max(pieces, {}, &Piece::bytes).bytes(), 4096);
  const int threads = std::min({kMostThreads, usable_cores(), static_cast<int>(pieces.size())});
  const Buffer pinned = device.allocate_staging(buffer_bytes * threads * kBuffersPerThread);
  const Buffer unpacked = device.allocate(buffer_bytes * threads * kBuffersPerThread);

  std::atomic<std::size_t> next = 0;
  const auto work = [&](int thread) {
    try {
      Queue queues[kBuffersPerThread];
      for (std::size_t turn = 0, index = next++; index < pieces.size(); ++turn, index = next++) {
        const int buffer = static_cast<int>(turn % kBuffersPerThread);
        const std::int64_t offset = (thread * kBuffersPerThread + buffer) * buffer_bytes;
        queues[buffer].synchronize();
        send(pieces[index], queues[buffer], pinned.get() + offset, unpacked.get() + offset, destination);
      }
      for (Queue& queue : queues) queue.synchronize();
    } catch (...) {
      next = pieces.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  workers.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) workers.push_back(std::async(std::launch::async, work, thread));
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace

Buffer load_constants(Device& device, std::span<const PlacedConstant> constants, std::byte* base) {
  // One run in a thousand is far more than trained weights need.
  std::uint32_t usual = 1;
  for (const PlacedConstant& placed : constants) usual += placed.constant.weight->bytes() / (2 * kSlabColumns * 1000);
  const Buffer counter = device.allocate(sizeof(std::uint32_t));
  auto* const count = reinterpret_cast<std::uint32_t*>(counter.get());
  // Weights that need more room than usual are rare enough to be loaded twice.
  for (std::uint32_t capacity = usual, needed = 0;; capacity = std::exchange(needed, 0)) {
    Buffer exponents = device.allocate(std::int64_t{capacity} * kSlabColumns);
    check(cudaMemset(count, 0, sizeof *count), "loading weights");
    check(cudaDeviceSynchronize(), "loading weights");
    send_all(device, constants, {base, {reinterpret_cast<std::uint8_t*>(exponents.get()), capacity, count}});
    check(cudaMemcpy(&needed, count, sizeof needed, cudaMemcpyDeviceToHost), "loading weights");
    if (needed <= capacity) return exponents;
    if (needed > OverflowRows::kMost) {
      fail(ErrorCode::unsupported,
           "{} runs of weights do not fit 12 bits, and the limit is {}; turn weight packing off", needed,
           OverflowRows::kMost);
    }
  }
}

}  // namespace bolide::cuda
