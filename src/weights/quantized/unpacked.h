// From a layer's stored tensors to a weight in the one Format: value = (code - zero point) * scale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/weight.h"

namespace bolide {

// Small numbers in a matrix of bytes or of 32-bit words, the lowest bits first and with no gaps.
struct PackedNumbers {
  enum Direction {
    across,      // Neighbours in a row share a word.
    down,        // Neighbours in a column do.
    interleaved  // As `down`, in AWQ's order: the nibbles hold rows 0, 2, 4, 6, 1, 3, 5, 7.
  };
  enum Sign {
    raw,     // The bits as they are.
    biased,  // Half the range was added.
    twos_complement
  };

  WeightPtr matrix;
  bool transposed = false;  // The above holds once the matrix has been transposed.
  int bits = 8;
  Direction direction = across;
  Sign sign = raw;
  int addend = 0;  // Goes onto the stored bits, and wraps.
};

struct PackedScales {
  enum Type { floats, e4m3, e8m0 };

  WeightPtr matrix;
  bool transposed = false;
  Type type = floats;
  float factor = 1;
  float divisor = 1;
};

struct PackedLayer {
  Format format;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t block_rows = 1;  // Rows that share a row of scales and of zero points.
  PackedNumbers codes;
  PackedScales scales;
  PackedNumbers zero_points;  // Need have no matrix. Unless the format has offsets, reading checks that all are 0.
  std::vector<std::int32_t> order;  // Unless empty, column i of the result is stored column order[i].
};

// Transposed matrices are held in memory while the weight is being read.
WeightPtr unpacked(std::string name, DType dtype, PackedLayer layer);

}  // namespace bolide
