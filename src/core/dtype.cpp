#include "core/dtype.h"

#include <bit>
#include <cstddef>
#include <cstring>

#include "core/error.h"
#include "core/vectorized.h"

namespace bolide {
namespace {

struct Brain {
  explicit Brain(float value = 0) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

template <class From, class To>
[[gnu::always_inline]] inline void convert_each(const std::byte* source, std::byte* target, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    From from;
    std::memcpy(static_cast<void*>(&from), source + i * sizeof(From), sizeof(From));
    const auto to = static_cast<To>(static_cast<float>(from));
    std::memcpy(target + i * sizeof(To), &to, sizeof(To));
  }
}

template <class From>
[[gnu::always_inline]] inline void convert_from(const std::byte* source, std::byte* target, DType to,
                                                std::int64_t count) {
  if (to == DType::f32) convert_each<From, float>(source, target, count);
  if (to == DType::f16) convert_each<From, _Float16>(source, target, count);
  if (to == DType::bf16) convert_each<From, Brain>(source, target, count);
}

// Without F16C, each half-precision conversion is a library call.
BOLIDE_VECTORIZED void convert_floats(const std::byte* source, DType from, std::byte* target, DType to,
                                      std::int64_t count) {
  if (from == DType::f32) convert_from<float>(source, target, to, count);
  if (from == DType::f16) convert_from<_Float16>(source, target, to, count);
  if (from == DType::bf16) convert_from<Brain>(source, target, to, count);
}

}  // namespace

std::string_view name_of(DType type) {
  constexpr std::string_view kNames[] = {"float32", "float16", "bfloat16", "int32", "code", "opaque"};
  return kNames[static_cast<int>(type)];
}

void convert(const void* source, DType from, void* target, DType to, std::int64_t count) {
  if (!is_float(from) || !is_float(to))
    fail(ErrorCode::internal, "cannot convert {} to {}", name_of(from), name_of(to));
  if (from == to) {
    std::memcpy(target, source, count * size_of(to));
  } else {
    convert_floats(static_cast<const std::byte*>(source), from, static_cast<std::byte*>(target), to, count);
  }
}

}  // namespace bolide
