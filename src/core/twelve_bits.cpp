#include "core/twelve_bits.h"

#include <algorithm>
#include <span>
#include <vector>

#include "core/portable.h"

namespace bolide {

bool twelve_bits_pay(const Weight& weight) {
  constexpr std::int64_t kSampledRows = 16;
  const std::int64_t columns = weight.columns(), rows = std::min(kSampledRows, weight.rows());
  if (weight.dtype() != DType::bf16 || weight.format() || round_up(columns, kTwelveBitRun) * 7 > columns * 8)
    return false;

  // A few odd rows do no harm, so rows are counted, not weights.
  std::vector<std::uint16_t> row(columns);
  int crowded_rows = 0;
  for (std::int64_t sample = 0; sample < rows; ++sample) {
    weight.read((2 * sample + 1) * weight.rows() / (2 * rows), 1, reinterpret_cast<std::byte*>(row.data()));
    std::int64_t outside = 0;
    for (std::int64_t first = 0; first < columns; first += kTwelveBitRun) {
      const auto run = std::span(row).subspan(first, std::min<std::int64_t>(kTwelveBitRun, columns - first));
      const auto exponent = [](std::uint16_t bits) { return bits >> 7 & 0xff; };
      const int largest = exponent(std::ranges::max(run, {}, exponent));
      outside +=
          std::ranges::count_if(run, [&](std::uint16_t bits) { return exponent(bits) <= largest - kTwelveBitWindow; });
    }
    crowded_rows += outside > divide_up(columns, 4 * kTwelveBitRun);
  }
  return crowded_rows * 8 <= rows;
}

}  // namespace bolide
