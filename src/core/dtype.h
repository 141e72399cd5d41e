// Element types, and conversion between the floating-point ones.
#pragma once

#include <cstdint>
#include <string_view>

namespace bolide {

// A `code` is one byte (see format.h). An `opaque` value has a size and layout that only its back end knows.
enum class DType : std::uint8_t { f32, f16, bf16, i32, code, opaque };

constexpr int size_of(DType type) {
  switch (type) {
    case DType::f32:
    case DType::i32: return 4;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::code: return 1;
    case DType::opaque: break;
  }
  return 0;
}

constexpr bool is_float(DType type) { return type == DType::f32 || type == DType::f16 || type == DType::bf16; }

// As PyTorch spells it: "bfloat16".
std::string_view name_of(DType type);

// Rounds to nearest, ties to even. Both types are floating-point; neither array need be aligned.
void convert(const void* source, DType from, void* target, DType to, std::int64_t count);

}  // namespace bolide
