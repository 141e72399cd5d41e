// A warp packs one slab, each lane what it will later load.
#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/tile/decoders.cuh"
#include "backends/cuda/tile/sync.cuh"
#include "core/twelve_bits.h"

namespace bolide::cuda {
namespace {

constexpr int kWarps = 4;

struct Slab {
  BOLIDE_DEVICE explicit Slab(const PackProblem& problem) {
    const int index = blockIdx.x * kWarps + threadIdx.x / 32;
    first_row = index / problem.layout.slabs * kStripRows;
    first_column = index % problem.layout.slabs * kSlabColumns;
    bytes = static_cast<char*>(problem.target) + std::int64_t{index} * problem.layout.slab_bytes;
  }

  BOLIDE_DEVICE std::uint32_t& word(int byte) const { return *reinterpret_cast<std::uint32_t*>(bytes + byte); }

  int first_row, first_column;
  char* bytes;
};

// Zero outside the weight.
template <class Bits>
BOLIDE_DEVICE Bits source_at(const PackProblem& problem, std::int64_t row_bytes, int row, int column) {
  const auto* source = reinterpret_cast<const Bits*>(static_cast<const char*>(problem.source) + row * row_bytes);
  return row < problem.rows && column < problem.columns ? source[column] : 0;
}

// `encode` takes the words, half, i and odd as a decoder's does, then the weight's row and column.
template <class Decoder, class Encode>
BOLIDE_DEVICE void write_blocks(const Slab& slab, Encode encode) {
  const int g = threadIdx.x % 32 / 4, u = threadIdx.x % 4;
#pragma unroll 1
  for (int q = 0; q < 4; ++q) {
    std::uint32_t words[Decoder::kBlocks] = {};
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const int half = j / 8, i = j / 2 % 4, odd = j % 2;
      encode(words, half, i, odd, slab.first_row + g + 8 * half,
             slab.first_column + Decoder::chunk(u, i) * 8 + 2 * q + odd);
    }
#pragma unroll
    for (int block = 0; block < Decoder::kBlocks; ++block)
      slab.word(block * kBlockBytes + in_block_at(g, u) + 4 * q) = words[block];
  }
}

template <class Bits>
__global__ void pack_unencoded(const PackProblem problem) {
  wait_for_inputs();
  const Slab slab(problem);
  if (slab.first_row >= problem.rows) return;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < kStripRows * kSlabColumns; i += 32) {
    const int row = slab.first_row + i / kSlabColumns, column = slab.first_column + i % kSlabColumns;
    static_cast<Bits*>(problem.target)[problem.layout.element(row, column)] =
        source_at<Bits>(problem, problem.columns * sizeof(Bits), row, column);
  }
}

__global__ void pack_codes(const PackProblem problem) {
  wait_for_inputs();
  const Slab slab(problem);
  if (slab.first_row >= problem.rows) return;
  const std::int64_t row_bytes = problem.format.row_bytes(problem.columns);
  PackProblem in_pairs = problem;
  in_pairs.columns /= 2;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < kStripRows * kSlabColumns; i += 32) {
    const int row = slab.first_row + i / kSlabColumns, column = slab.first_column + i % kSlabColumns;
    static_cast<std::uint16_t*>(problem.target)[problem.layout.element(row, column)] =
        source_at<std::uint16_t>(in_pairs, row_bytes, row, column);
    if (column == 0)
      problem.row_scales[row] =
          source_at<float>(problem, row_bytes, row, problem.format.scales_at(problem.columns) / 4);
  }
}

template <class T, class Decoder>
__global__ void pack_scaled(const PackProblem problem) {
  wait_for_inputs();
  const Slab slab(problem);
  if (slab.first_row >= problem.rows) return;
  const Format& format = problem.format;
  const WeightLayout& layout = problem.layout;
  const std::int64_t row_bytes = format.row_bytes(problem.columns);
  write_blocks<Decoder>(slab, [&](auto& words, int half, int i, int odd, int row, int column) {
    Decoder::encode(words, half, i, odd, source_at<std::uint8_t>(problem, row_bytes, row, column));
  });

  const int lane = threadIdx.x % 32;
  if (lane % (1 << layout.side_shift) != 0) return;
  for (int second = 0; second <= (layout.to_second > 0); ++second) {
    const std::int64_t group =
        format.group_of(min(slab.first_column + lane % 4 * 32 + second * 16, problem.columns - 1));
    const auto of_both_rows = [&](std::int64_t array, float factor) {
      const auto of_row = [&](int row) {
        return factor * reinterpret_cast<const float*>(static_cast<const char*>(problem.source) +
                                                       min(row, problem.rows - 1) * row_bytes + array)[group];
      };
      return pack_pair<T>(of_row(slab.first_row + lane / 4), of_row(slab.first_row + lane / 4 + 8));
    };
    const int entry = Decoder::kBlocks * kBlockBytes + layout.entry_at(lane) + second * layout.to_second;
    slab.word(entry) = of_both_rows(format.scales_at(problem.columns), Decoder::kScaleFactor);
    if (format.has_offsets) slab.word(entry + 4) = of_both_rows(format.offsets_at(problem.columns), 1);
  }
}

// Writes the header of one of the slab's rows, and returns its base. Columns that pad the slab are left out: they
// decode to something finite, and meet zeros in x.
BOLIDE_DEVICE int write_header(const PackProblem& problem, const Slab& slab, int row) {
  static_assert(kTwelveBitRun == kSlabColumns);
  const int columns = slab.first_row + row < problem.rows ? min(kSlabColumns, problem.columns - slab.first_column) : 0;
  const auto* source = static_cast<const std::uint16_t*>(problem.source) +
                       std::int64_t{slab.first_row + row} * problem.columns + slab.first_column;
  const auto exponent = [&](int column) { return source[column] >> 7 & 0xff; };
  int base = 0;
  bool overflows = false;
  for (int column = 0; column < columns; ++column) base = max(base, exponent(column) - (kTwelveBitWindow - 1));
  std::uint32_t header = base;
  for (int column = 0; column < columns && !overflows; ++column) {
    const int below = base - exponent(column);
    if (below <= 0) continue;
    overflows =
        (header & TwelveBits::exception_mask(column / kTile)) || (below != base && below >= TwelveBits::kToZero);
    header |= TwelveBits::exception(column, below == base ? TwelveBits::kToZero : below);
  }
  if (overflows) {
    const std::uint32_t index = atomicAdd(problem.overflow.count, 1);
    header = TwelveBits::overflow_header(index);
    for (int column = 0; index < problem.overflow.capacity && column < kSlabColumns; ++column) {
      problem.overflow.exponents[index * kSlabColumns + column] = column < columns ? exponent(column) : 0;
    }
  }
  slab.word(TwelveBits::kBlocks * kBlockBytes + problem.layout.entry_at(row % 8 * 4) + row / 8 * 4) = header;
  return base;
}

__global__ void pack_twelve_bits(const PackProblem problem) {
  wait_for_inputs();
  const Slab slab(problem);
  if (slab.first_row >= problem.rows) return;
  const int lane = threadIdx.x % 32, own_base = lane < kStripRows ? write_header(problem, slab, lane) : 0;
  const int bases[2] = {__shfl_sync(kAllLanes, own_base, lane / 4), __shfl_sync(kAllLanes, own_base, lane / 4 + 8)};
  write_blocks<TwelveBits>(slab, [&](auto& words, int half, int i, int odd, int row, int column) {
    TwelveBits::encode(words, half, i, odd, source_at<std::uint16_t>(problem, problem.columns * 2, row, column),
                       bases[half]);
  });
}

}  // namespace

void launch_problem(Queue& queue, const PackProblem& problem) {
  const Grid grid{.blocks = divide_up(divide_up(problem.rows, kStripRows) * problem.layout.slabs, kWarps),
                  .threads = kWarps * 32};
  if (problem.dtype == DType::f32) return queue.launch(pack_unencoded<std::uint32_t>, grid, problem);
  with_16_bit_type(problem.dtype, [&]<class T>(T) {
    with_decoder<T>(problem.layout.encoding, [&]<class Decoder>(Decoder) {
      if constexpr (Decoder::kEncoding == Encoding::none) {
        queue.launch(pack_unencoded<std::uint16_t>, grid, problem);
      } else if constexpr (multiplies_codes(Decoder::kEncoding)) {
        queue.launch(pack_codes, grid, problem);
      } else if constexpr (Decoder::kEncoding == Encoding::twelve_bits) {
        queue.launch(pack_twelve_bits, grid, problem);
      } else {
        queue.launch(pack_scaled<T, Decoder>, grid, problem);
      }
    });
  });
}

}  // namespace bolide::cuda
