// Embed, with one block for each row. In an encoded table, a thread decodes one word of each block of a unit.
#include "backends/cuda/kernels/pack.h"
#include "backends/cuda/tile/decoders.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kThreads = 512;

template <class Bits>
__global__ void embed_unencoded(const EmbedProblem problem) {
  begin_kernel();
  const int index = problem.indexes[blockIdx.x];
  const Bits* __restrict__ table = static_cast<const Bits*>(problem.table);
  Bits* __restrict__ out = static_cast<Bits*>(problem.out) + std::int64_t{blockIdx.x} * problem.width;
#pragma unroll 8
  for (int column = threadIdx.x; column < problem.width; column += kThreads)
    out[column] = table[problem.layout.element(index, column)];
}

template <class Decoder>
__global__ void embed_encoded(const EmbedProblem problem) {
  begin_kernel();
  const WeightLayout& layout = problem.layout;
  const int index = problem.indexes[blockIdx.x], g = index % 8, u = threadIdx.x / 4 % 4, q = threadIdx.x % 4;
  auto* out = static_cast<std::uint32_t*>(problem.out) + std::int64_t{blockIdx.x} * problem.width / 2;
  for (int slab = threadIdx.x / 16; slab < layout.slabs; slab += kThreads / 16) {
    const char* bytes =
        static_cast<const char*>(problem.table) + index / kStripRows * layout.strip_bytes() + slab * layout.slab_bytes;
    const auto load = [&](int byte) { return *reinterpret_cast<const std::uint32_t*>(bytes + byte); };
    typename Decoder::Side side{};
    Decoder::load_side(side, layout, PlainEntry{bytes + Decoder::kBlocks * kBlockBytes + layout.entry_at(4 * g + u)});
    std::uint32_t words[Decoder::kBlocks];
#pragma unroll
    for (int block = 0; block < Decoder::kBlocks; ++block)
      words[block] = load(block * kBlockBytes + in_block_at(g, u) + 4 * q);
    const auto column_of = [&](int i) { return Decoder::chunk(u, i) * 8 + 2 * q; };
    std::uint32_t pairs[2][4];
#pragma unroll
    for (int j = 0; j < 8; ++j) pairs[j / 4][j % 4] = Decoder::decode(words, side, j % 2, j / 2);
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) Decoder::correct(pairs, side, tile, column_of, problem.overflow);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = slab * kSlabColumns + column_of(i);
      if (column < problem.width)
        out[column / 2] = index % kStripRows < 8 ? pairs[i / 2][i % 2 * 2] : pairs[i / 2][i % 2 * 2 + 1];
    }
  }
}

}  // namespace

void launch_problem(Queue& queue, const EmbedProblem& problem) {
  const Grid grid{.blocks = problem.rows, .threads = kThreads};
  if (problem.dtype == DType::f32) return queue.launch(embed_unencoded<std::uint32_t>, grid, problem);
  with_16_bit_type(problem.dtype, [&]<class T>(T) {
    with_decoder<T>(problem.layout.encoding, [&]<class Decoder>(Decoder) {
      if constexpr (is_decoded(Decoder::kEncoding)) {
        queue.launch(embed_encoded<Decoder>, grid, problem);
      } else {
        queue.launch(embed_unencoded<std::uint16_t>, grid, problem);
      }
    });
  });
}

}  // namespace bolide::cuda
