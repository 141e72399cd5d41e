// The routines that work along a row. A row's last, partial vector takes the same instructions as the others.
#pragma once

#include "backends/cpu/simd/kernels/vector.h"

namespace bolide::cpu::simd {

template <class Isa>
struct Rows {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  using Words = typename V::Words;
  static constexpr int kLanes = V::kLanes;

  static void finish(const Epilogue& shared) {
    const Epilogue job = shared;
    for (int column = 0; column < job.columns; column += kLanes) {
      const int count = job.columns - column;
      const Floats bias = job.bias ? V::load(job.bias + column, count) : Floats{};
      const Floats second_bias = job.bias && job.gated ? V::load(job.bias + job.width + column, count) : Floats{};
      for (int row = 0; row < job.rows; ++row) {
        const std::int64_t at = row * job.width + column;
        Floats y = V::activate(job.activation, product_at(job, row, column, 0) + bias);
        if (job.gated) y *= product_at(job, row, column, 1) + second_bias;
        if (job.residual) y += V::load(job.residual + at, count);
        V::store(y, job.y + at, count);
      }
    }
  }

  static void normalize(const NormRow& shared) {
    const auto [x, gain, bias, y, width, epsilon, centered] = shared;
    Floats sums{}, squares{};
    for (std::int64_t i = 0; centered && i < width; i += kLanes) sums += V::load(x + i, width - i);
    const Floats mean = V::splat(V::sum_of(sums) / static_cast<float>(width));
    for (std::int64_t i = 0; i < width; i += kLanes) {
      const Floats deviation = V::load(x + i, width - i) - V::load(&mean, width - i);
      squares = Isa::fma(deviation, deviation, squares);
    }
    const float scale = 1 / std::sqrt(V::sum_of(squares) / static_cast<float>(width) + epsilon);
    for (std::int64_t i = 0; i < width; i += kLanes) {
      const std::int64_t count = width - i;
      const Floats scaled = (V::load(x + i, count) - mean) * scale * V::load(gain + i, count);
      V::store(bias ? scaled + V::load(bias + i, count) : scaled, y + i, count);
    }
  }

  static float round(const RoundGroup& shared) {
    const auto [x, count, code, fixed_scale, y, codes] = shared;
    const float scale = fixed_scale != 0 ? fixed_scale : peak_of(x, count) / reach_of(code);
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const Floats values = nearest(code, V::load(x + i, count - i) / (scale != 0 ? scale : 1));
      if (y) V::store(values * scale, y + i, count - i);
      if (!codes) continue;
      // Scaling down gives the exponent the bias of E4M3, and its subnormal numbers. A NaN is all ones.
      // NOLINTNEXTLINE(misc-redundant-expression)
      const Words small = values == values ? V::bits_of(values * 0x1p-120f) : ~Words{};
      const Words bits = code == Code::int8 ? V::bits_of(values + kRounder) : (small >> 20 & 0x7f) | small >> 31 << 7;
      const auto bytes = __builtin_convertvector(bits, typename Isa::Bytes);
      count - i < kLanes ? std::memcpy(codes + i, &bytes, count - i) : std::memcpy(codes + i, &bytes, kLanes);
    }
    return scale;
  }

  static void activate(Activation activation, const float* x, float* y, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes) {
      V::store(V::activate(activation, V::load(x + i, count - i)), y + i, count - i);
    }
  }

  static void multiply(const float* a, const float* b, float* y, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes) {
      V::store(V::load(a + i, count - i) * V::load(b + i, count - i), y + i, count - i);
    }
  }

  static void blend(const float* a, float a_scale, const float* b, float b_scale, float* y, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes) {
      V::store(V::load(a + i, count - i) * a_scale + V::load(b + i, count - i) * b_scale, y + i, count - i);
    }
  }

  static void rotate(const float* x, const float* rotations, float* y, int pairs) {
    for (int i = 0; i < pairs; i += kLanes) {
      const int count = pairs - i;
      const Floats a = V::load(x + i, count), b = V::load(x + pairs + i, count);
      const Floats cosine = V::load(rotations + i, count), sine = V::load(rotations + pairs + i, count);
      V::store(a * cosine - b * sine, y + i, count);
      V::store(b * cosine + a * sine, y + pairs + i, count);
    }
  }

 private:
  // Adding this leaves the nearest integer in the lowest bits.
  static constexpr float kRounder = 0x1.8p23f;

  [[gnu::always_inline]] static Floats product_at(const Epilogue& job, int row, int column, int half) {
    const int place = column + half * kPanelWidth / 2;
    Floats sums = V::load(job.sums + row * kPanelWidth + place);
    if (job.column_scales) sums *= V::load(job.column_scales + place);
    if (job.row_scales) sums *= job.row_scales[row];
    if (!job.addend) return sums;
    return sums + V::load(job.addend + (job.gated ? 2 * row + half : row) * job.width + column, job.columns - column);
  }

  // Magnitudes are compared as integers, among which a NaN is the greatest.
  static float peak_of(const float* x, std::int64_t count) {
    Words peaks{};
    for (std::int64_t i = 0; i < count; i += kLanes) {
      const Words sizes = V::bits_of(V::load(x + i, count - i)) & 0x7fffffff;
      peaks = sizes > peaks ? sizes : peaks;
    }
    std::uint32_t peak = 0;
    for (int lane = 0; lane < kLanes; ++lane) peak = peaks[lane] > peak ? peaks[lane] : peak;
    return __builtin_bit_cast(float, peak);
  }

  // value_of(code_of(x))
  static Floats nearest(Code code, Floats x) {
    if (code == Code::int8) return (Isa::min(Isa::max(x, V::splat(-128)), V::splat(127)) + kRounder) - kRounder;
    const Words sign = V::bits_of(x) & 0x80000000;
    const Floats size = Isa::min(V::splat(reach_of(Code::fp8)), V::floats_from(V::bits_of(x) ^ sign));
    const Floats rounder = Isa::max(V::floats_from(V::bits_of(size) & 0x7f800000), V::splat(0x1p-6f)) * 0x1p20f;
    return V::floats_from(V::bits_of((size + rounder) - rounder) | sign);
  }
};

}  // namespace bolide::cpu::simd
