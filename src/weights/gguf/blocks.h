// GGUF's tensor types. A row is a run of blocks, each of which packs the codes and scales of 32 or 256 columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "core/format.h"

namespace bolide::gguf {

struct TensorType {
  std::uint32_t id = 0;
  std::string_view name;
  DType dtype = DType::bf16;
  int block_columns = 1;
  int block_bytes = 0;
  // Only quantized types have these. `decode` rewrites a row of whole blocks as the Format lays it out.
  std::optional<Format> format;
  void (*decode)(const std::byte* blocks, std::int64_t columns, std::byte* row) = nullptr;
};

// Null unless the type is supported.
const TensorType* find_type(std::uint32_t id);

// "IQ2_XS, which is not supported; these types are: ..."
std::string explain_unsupported_type(std::uint32_t id);

}  // namespace bolide::gguf
