// The product with a coded panel. A few rows meet codes that are decoded in registers; more meet a block that was
// decoded once. Either way a run's sum is one chain from zero, which is then scaled and added to the total.
//
// Its `Format` has units of 4 bytes and, beside what tile.h asks for:
//   decoder<code>()(chunk, column, depth)   one vector of weights
//   to_floats(sum)
//   kBiased                                 whether integer codes keep their bias
#pragma once

#include "backends/cpu/simd/kernels/decode.h"

namespace bolide::cpu::simd {

template <class Isa, class Format>
class CodedProduct {
 public:
  // `Input` is float or std::int8_t.
  template <class Input>
  static CodedRoutines routines() {
    constexpr int kCodes = Format::kBiased ? static_cast<int>(Code::int8) + 1 : kCodeCount;
    return routines<Input>(std::make_integer_sequence<int, kCodes>(), std::make_integer_sequence<int, kTileRows>());
  }

 private:
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Operand = typename Format::Operand;
  static constexpr int kTileRows = Isa::kAccumulators / 2, kNarrowRows = Isa::kAccumulators / 6;
  static constexpr int kLineBytes = 64;

  template <class Input, int... kCode, int... kIndex>
  static CodedRoutines routines(std::integer_sequence<int, kCode...>, std::integer_sequence<int, kIndex...>) {
    return {kTileRows,
            kNarrowRows,
            sizeof(Operand),
            write_run<Input>,
            {decoder_routines<static_cast<Code>(kCode)>(std::make_integer_sequence<int, kNarrowRows>())...},
            {nullptr, multiply_expanded<kIndex + 1>...}};
  }

  template <Code kCode, int... kIndex>
  static CodedRoutines::Decoder decoder_routines(std::integer_sequence<int, kIndex...>) {
    return {expand<kCode>, {nullptr, multiply<kCode, kIndex + 1>...}};
  }

  template <class Input>
  static float write_run(const std::byte* values, int count, int depth, std::byte* operand) {
    Input filled[kMaxRunDepth];
    if (count < depth) {
      std::memset(filled, 0, sizeof(filled));
      values = static_cast<const std::byte*>(std::memcpy(filled, values, count * sizeof(Input)));
    }
    Floats sums{};
    for (int i = 0; i < depth; i += V::kLanes) {
      const Floats x =
          sizeof(Input) == 1 ? V::from_integers(Isa::bytes_to_words(values + i)) : V::load(values + i * sizeof(Input));
      sums += x;
      if constexpr (!Format::kBiased) Format::store_operand(x, reinterpret_cast<Operand*>(operand) + i);
    }
    for (int i = 0; Format::kBiased && i < depth; i += 4) {
      std::uint32_t four;
      std::memcpy(&four, values + i, sizeof(four));
      four = swap_middle_bytes(four);
      std::memcpy(operand + i, &four, sizeof(four));
    }
    return V::sum_of(sums);
  }

  template <Code kCode>
  static void expand(const CodedTile& shared) {
    const CodedTile tile = shared;
    const auto decode = Format::template decoder<kCode>();
    auto* out = reinterpret_cast<float*>(tile.expanded);
    for (int run = 0; run < tile.run_count; ++run) {
      const std::byte *chunk = tile.runs + run * tile.shape.bytes(), *end = chunk + tile.shape.code_bytes;
      for (; chunk != end; chunk += plane_bytes(bits_of(kCode)), out += kChunkDepth / Format::kDepth * kPanelWidth) {
#pragma GCC unroll 1
        for (int column = 0; column < kPanelWidth; column += V::kLanes) {
#pragma GCC unroll 16
          for (int step = 0; step < kChunkDepth / Format::kDepth; ++step) {
            V::store(decode(chunk, column, step * Format::kDepth), out + step * kPanelWidth + column);
          }
        }
      }
    }
  }

  template <Code kCode, int kRows>
  static void multiply(const CodedTile& shared) {
    using Part = Sums<Isa, Format, kRows>;
    constexpr int kChunkBytes = plane_bytes(bits_of(kCode));
    const CodedTile tile = shared;
    const auto decode = Format::template decoder<kCode>();
#pragma GCC unroll 1
    for (int column = 0; column < kPanelWidth; column += Part::kVectors * V::kLanes) {
      const auto* x = reinterpret_cast<const Operand*>(tile.operand);
      const std::byte* chunk = tile.runs;
      for (int run = 0; run < tile.run_count; ++run) {
        const std::byte *const scales = chunk + tile.shape.code_bytes, *const end = chunk + tile.shape.bytes();
        Part sums{};
        do {
#pragma GCC unroll 8
          for (int line = 0; line < kChunkBytes; line += kLineBytes)
            __builtin_prefetch(chunk + kFetchAhead + line, 0, kSecondCache);
#pragma GCC unroll 16
          for (int depth = 0; depth < kChunkDepth; depth += Format::kDepth) {
            Floats weights[Part::kVectors];
#pragma GCC unroll 4
            for (int i = 0; i < Part::kVectors; ++i) weights[i] = decode(chunk, column + i * V::kLanes, depth);
            sums.add(weights, x + depth);
          }
          chunk += kChunkBytes;
          x += kChunkDepth;
        } while (chunk != scales);
        for (; chunk != end; chunk += kLineBytes) __builtin_prefetch(chunk + kFetchAhead, 0, kSecondCache);
        add_run<kRows>(sums, tile, run, column);
      }
    }
  }

  template <int kRows>
  static void multiply_expanded(const CodedTile& shared) {
    using Part = Sums<Isa, Format, kRows>;
    const CodedTile tile = shared;
    const int steps = tile.shape.depth / Format::kDepth;
    const auto* x = reinterpret_cast<const Operand*>(tile.operand);
    const std::byte* prefetch = tile.prefetch;
#pragma GCC unroll 1
    for (int column = 0; column < kPanelWidth; column += Part::kVectors * V::kLanes) {
      const Operand* next_rows = x + kRows * Part::kRowElements;
      for (int run = 0; run < tile.run_count; ++run) {
        Part sums;
#pragma GCC unroll 32
        for (Floats& sum : sums.values) sum = Floats{};
        sums.add_steps(tile.expanded + run * steps * kWordRowBytes + column * Format::kUnitBytes, kWordRowBytes,
                       x + run * tile.shape.depth, steps, next_rows, prefetch,
                       divide_up(tile.prefetch_stride, Part::kParts));
        // Otherwise GCC keeps a second copy of the sums through the loop.
#pragma GCC unroll 32
        for (Floats& sum : sums.values) Isa::pin(sum);
        add_run<kRows>(sums, tile, run, column);
      }
    }
  }

  [[gnu::always_inline]] static Floats load_scales(const std::byte* scales, const CodedTile& tile, int column) {
    const DType type = tile.shape.scale_type;
    scales += column * (type == DType::f32 ? 4 : 2);
    return type == DType::f32 ? V::load(scales) : Isa::load_halves(scales);
  }

  template <int kRows>
  [[gnu::always_inline]] static void add_run(Sums<Isa, Format, kRows>& sums, const CodedTile& tile, int run,
                                             int first_column) {
    constexpr int kVectors = Sums<Isa, Format, kRows>::kVectors;
    const RunShape& shape = tile.shape;
    const std::byte* scales = tile.runs + run * shape.bytes() + shape.code_bytes;
    float* totals = tile.sums + first_column;
    // Otherwise the compiler works every address out ahead of the loop, and spills them.
    asm("" : "+r"(totals));
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const int column = first_column + i * V::kLanes;
      const Floats scale = load_scales(scales, tile, column);
      if (!Format::kBiased && !shape.has_offsets) {
#pragma GCC unroll 12
        for (int row = 0; row < kRows; ++row) {
          float* total = totals + row * kPanelWidth + i * V::kLanes;
          V::store(Isa::fma(Format::to_floats(sums.values[row * kVectors + i]), scale, V::load(total)), total);
        }
        continue;
      }
      Floats offset = shape.has_offsets ? load_scales(scales + shape.scale_bytes(), tile, column) : Floats{};
      if constexpr (Format::kBiased) offset -= scale * shape.bias;
      const float* run_sum = tile.run_sums + run;
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row, run_sum += tile.run_sums_stride) {
        float* total = totals + row * kPanelWidth + i * V::kLanes;
        const Floats scaled = Isa::fma(Format::to_floats(sums.values[row * kVectors + i]), scale, V::load(total));
        V::store(Isa::fma(offset, V::splat(*run_sum), scaled), total);
      }
    }
  }
};

}  // namespace bolide::cpu::simd
