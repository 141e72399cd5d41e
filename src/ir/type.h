// The type of a value: its elements and its symbolic shape. Values are dense and row-major.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace bolide {

// A size that is known only when a step runs.
enum class Symbol : std::uint8_t {
  none,
  rows,     // Tokens in the step.
  outputs,  // Rows whose logits are wanted.
};

struct Sizes {
  int rows = 0;
  int outputs = 0;
  // The step's sequences, which take different attention kernels: those with one row, and those with more.
  int single_rows = 0;
  int chunks = 0;
  int adapter_groups = 0;        // See ops/adapter_layout.h.
  std::uint32_t conditions = 0;  // See Node::condition.
  bool shares_prefixes = false;  // See Span::shared.

  auto operator<=>(const Sizes&) const = default;
};

struct Dim {
  Dim(std::int64_t fixed) : size(fixed) {}
  Dim(Symbol variable) : symbol(variable) {}

  std::int64_t at(const Sizes& sizes) const {
    return symbol == Symbol::rows ? sizes.rows : symbol == Symbol::outputs ? sizes.outputs : size;
  }
  bool operator==(const Dim&) const = default;

  std::int64_t size = 0;
  Symbol symbol = Symbol::none;
};

struct Type {
  DType dtype = DType::f32;
  std::vector<Dim> shape;

  // The last dimension, which is fixed in every value that has more than one.
  std::int64_t width() const { return shape.back().size; }
  std::int64_t elements(const Sizes& sizes) const;
  std::int64_t bytes(const Sizes& sizes) const { return elements(sizes) * size_of(dtype); }
  bool operator==(const Type&) const = default;
};

// "bfloat16[rows, 4096]"
std::string to_string(const Type& type);

}  // namespace bolide
