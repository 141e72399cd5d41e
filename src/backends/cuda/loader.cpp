#include "backends/cuda/loader.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "backends/cuda/check.h"
#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/tile/layout.h"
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

void send(const Piece& piece, Queue& queue, std::byte* pinned, std::byte* unpacked, std::byte* base) {
  const Weight& weight = piece.weight();
  const bool packed = piece.placed->constant.packing == kStripPacking;
  const std::int64_t columns = packed ? round_up(weight.columns(), kTile) : weight.columns();
  std::byte* target = base + piece.placed->offset + piece.first_row * columns * size_of(weight.dtype());
  weight.read(piece.first_row, piece.rows, pinned);
  check(cudaMemcpyAsync(packed ? unpacked : target, pinned, piece.bytes(), cudaMemcpyHostToDevice, queue.stream()),
        "loading weights");
  if (!packed) return;
  queue.fence();
  launch_problem(queue, PackProblem{weight.dtype(), static_cast<int>(piece.rows), static_cast<int>(weight.columns()),
                                    unpacked, target});
}

}  // namespace

void load_constants(Device& device, std::span<const PlacedConstant> constants, std::byte* base) {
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
        send(pieces[index], queues[buffer], pinned.get() + offset, unpacked.get() + offset, base);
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

}  // namespace bolide::cuda
