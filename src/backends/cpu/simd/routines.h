// The innermost loops, of which each instruction set has its own build. All else in the tuned path is built once.
//
// Every sum runs in an order that its own length fixes. No result depends on the rows that share its call.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/coded_panel.h"
#include "backends/cpu/simd/panel.h"
#include "backends/cpu/simd/twelve_bit_panel.h"
#include "ops/activation.h"

namespace bolide::cpu::simd {

// The rows of a product's left operand lie this far apart, so that one register addresses them all.
inline constexpr int kOperandRowBytes = 1024;
inline constexpr int kMaxTileRows = 12;
// Up to so many rows, codes are decoded in registers.
inline constexpr int kMaxNarrowRows = 4;
// Bytes, when there is only one tile. More would fetch much of what another thread is about to read.
inline constexpr int kFetchAhead = 4 << 10;
// E4M3 is decoded as float16, whose exponent has a bias that is greater by 8.
inline constexpr float kFp8Shortfall = 256;

// sums[row][column] (+)= operand[row] . panel[column], for kPanelWidth columns, in the order of the depth.
struct Tile {
  const std::byte* operand;
  const std::byte* panel;
  int stride;  // Bytes from one step of the panel to the next.
  int steps;

  float* sums;
  int sums_stride;
  bool accumulate = false;

  // Memory that is needed next. Each step asks for `prefetch_stride` more bytes of it, at most 128.
  const std::byte* prefetch;
  int prefetch_stride = 0;
};

// For a Tile that writes its bfloat16 panel as it goes, so that the weights still stream in at an even pace.
struct Expansion {
  const TwelveBitRun* runs;
  std::byte* panel;
  bool keep;  // Otherwise the panel's first steps are used again and again.
};

// Of scores in base 2: the greatest, and the sum of 2^(score - peak).
struct Softmax {
  static constexpr float kNoPeak = -0x1p127f;

  float peak = kNoPeak;
  float total = 0;
};

// Products with panels of one type.
struct ProductRoutines {
  int tile_rows;     // The most that the registers hold.
  int operand_size;  // Of one element of the left operand: float32 or bfloat16.
  // Writes `count` values times `scale`, then zeros up to a whole vector.
  void (*write_operand)(const float* values, int count, float scale, std::byte* operand);
  // Writes 2^(score - peak) of `count` scores in each row, a multiple of kPanelWidth. Both have kOperandRowBytes a row.
  void (*write_softmax)(const float* scores, int rows, int count, std::byte* operand, Softmax* softmaxes);
  std::array<void (*)(const Tile&), kMaxTileRows + 1> multiply;  // By the number of rows.
  std::array<void (*)(const Tile&, const Expansion&), kMaxTileRows + 1> expand_and_multiply;

  int operand_depth() const { return kOperandRowBytes / operand_size; }
};

// sums[row][column] += (operand[row] . codes[column]) * scale + sum of operand[row] * offset, for each run in turn.
// Codes are decoded exactly, so the bits are the same whether that is done in registers or beforehand.
struct CodedTile {
  const std::byte* operand;
  const float* run_sums;  // Of the operand: [row][run].
  std::int64_t run_sums_stride;

  const std::byte* runs;
  RunShape shape;
  int run_count;
  std::byte* expanded;  // The runs' codes as a panel with units of 4 bytes.

  float* sums;  // kPanelWidth to a row.

  // As in Tile, for expanded codes.
  const std::byte* prefetch = nullptr;
  int prefetch_stride = 0;
};

// Products of coded panels with operands of one type. Those by the number of rows start at 1.
struct CodedRoutines {
  struct Decoder {
    void (*expand)(const CodedTile&);
    std::array<void (*)(const CodedTile&), kMaxNarrowRows + 1> multiply;
  };

  int tile_rows, narrow_rows;
  int operand_size;
  // Writes `count` values, then zeros up to `depth`, and returns their sum.
  float (*write_run)(const std::byte* values, int count, int depth, std::byte* operand);
  std::array<Decoder, kCodeCount> decoders;
  std::array<void (*)(const CodedTile&), kMaxTileRows + 1> multiply_expanded;
};

// Turns a tile's sums, kPanelWidth to a row, into `columns` columns of a Linear's result. Null inputs are left out.
struct Epilogue {
  const float* sums;
  int rows;
  int columns;
  const float* column_scales;  // One for each column of the sums.
  const float* row_scales;
  const float* addend;  // With `gated`, its rows have both halves.
  const float* bias;
  Activation activation;
  bool gated;  // The second half of the sums, with its bias `width` further on, multiplies the first.
  const float* residual;
  float* y;
  std::int64_t width;  // Of `residual` and `y`.
};

struct NormRow {
  const float* x;
  const float* gain;
  const float* bias = nullptr;
  float* y;
  std::int64_t width;
  float epsilon;
  bool centered = false;
};

// One group of a Round. Outputs that are null are left out.
struct RoundGroup {
  const float* x;
  std::int64_t count;
  Code code;
  float scale = 0;  // 0: from the largest magnitude.
  float* y = nullptr;
  std::byte* codes = nullptr;
};

// An output may be the same array as an input.
struct Routines {
  std::array<ProductRoutines, 3> products;
  // On panels of one byte a unit. The values of fp8 codes come out divided by kFp8Shortfall.
  ProductRoutines int8_product, fp8_product;
  // For float32 inputs, for those that may be rounded to bfloat16, and for int8 inputs with integer weights.
  CodedRoutines coded, coded_bf16, coded_int8;
  void (*expand_twelve_bits)(const TwelveBitRun&, std::byte* panel);
  void (*finish)(const Epilogue&);
  void (*normalize)(const NormRow&);
  // Returns the scale.
  float (*round)(const RoundGroup&);
  void (*activate)(Activation, const float* x, float* y, std::int64_t count);
  void (*multiply)(const float* a, const float* b, float* y, std::int64_t count);
  // y = a * a_scale + b * b_scale
  void (*blend)(const float* a, float a_scale, const float* b, float b_scale, float* y, std::int64_t count);
  // One head. `rotations` has `pairs` cosines, then their sines.
  void (*rotate)(const float* x, const float* rotations, float* y, int pairs);

  const ProductRoutines& product(DType dtype) const { return products[static_cast<int>(dtype)]; }
  ProductRoutines& product(DType dtype) { return products[static_cast<int>(dtype)]; }
};

// Each may be called only on a processor that has its instructions.
Routines portable_routines();
Routines avx2_routines();
Routines avx2_vnni_routines();
Routines avx512_routines();
Routines avx512_vnni_routines();
Routines avx512_bf16_routines();

}  // namespace bolide::cpu::simd

// Functions between these two may use the named instructions. The headers in kernels/ are included there, after this
// one, and include nothing else: no inline function that other files share is then built with those instructions.
#define BOLIDE_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BOLIDE_BEGIN_INSTRUCTIONS(names) \
  BOLIDE_PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define BOLIDE_END_INSTRUCTIONS BOLIDE_PRAGMA(clang attribute pop)
#else
#define BOLIDE_BEGIN_INSTRUCTIONS(names) BOLIDE_PRAGMA(GCC push_options) BOLIDE_PRAGMA(GCC target(names))
#define BOLIDE_END_INSTRUCTIONS BOLIDE_PRAGMA(GCC pop_options)
#endif
