// The routines that work along a row. A row's last, partial vector takes the same instructions as the others.
#pragma once

#include "backends/cpu/simd/kernels/vector.h"

namespace bolide::cpu::simd {

template <class Isa>
struct Rows {
  using V = Vector<Isa>;
  using Floats = typename V::Floats;
  static constexpr int kLanes = V::kLanes;

  static void finish(const Epilogue& shared) {
    const Epilogue job = shared;
    for (int column = 0; column < job.columns; column += kLanes) {
      const int count = job.columns - column;
      const Floats bias = job.bias ? V::load(job.bias + column, count) : Floats{};
      const Floats second_bias = job.bias && job.gated ? V::load(job.bias + job.width + column, count) : Floats{};
      for (int row = 0; row < job.rows; ++row) {
        const float* sums = job.sums + row * kPanelWidth + column;
        const std::int64_t at = row * job.width + column;
        Floats y = V::activate(job.activation, V::load(sums) + bias);
        if (job.gated) y *= V::load(sums + kPanelWidth / 2) + second_bias;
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
};

}  // namespace bolide::cpu::simd
