#include "support/random_weights.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "core/quantized.h"

namespace bolide::test {
namespace {

class StoredBytes final : public Weight {
 public:
  StoredBytes(std::string name, DType dtype, std::vector<std::int64_t> shape, std::optional<Format> format,
              std::vector<std::byte> bytes)
      : Weight(std::move(name), dtype, std::move(shape), format), bytes_(std::move(bytes)) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    std::memcpy(out, bytes_.data() + first_row * row_bytes(), row_count * row_bytes());
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace

WeightPtr weight_of_bytes(std::string name, DType dtype, std::vector<std::int64_t> shape, std::vector<std::byte> bytes,
                          std::optional<Format> format) {
  return std::make_shared<StoredBytes>(std::move(name), dtype, std::move(shape), format, std::move(bytes));
}

WeightPtr random_codes(Random& random, std::string name, DType dtype, int rows, int columns, const Format& format,
                       float deviation) {
  std::vector<std::byte> codes;
  float squares = 0;
  for (int i = 0, count = 1 << bits_of(format.code); i < count; ++i) {
    const auto code = static_cast<std::uint8_t>(is_integer(format.code) ? i - count / 2 : i);
    const float value = value_of(format.code, code);
    if (std::isnan(value)) continue;
    codes.push_back(std::byte{code});
    squares += value * value;
  }
  const float typical_scale = deviation / std::sqrt(squares / static_cast<float>(codes.size()));

  std::vector<std::byte> bytes(rows * format.row_bytes(columns));
  for (std::byte* row = bytes.data(); row != bytes.data() + bytes.size(); row += format.row_bytes(columns)) {
    for (int i = 0; i < columns; ++i) row[i] = codes[(random.bits() >> 32) * codes.size() >> 32];
    for (std::int64_t group = 0; group < format.groups(columns); ++group) {
      const float size = typical_scale * std::exp(0.25f * random.normal()), scale = random.below(2) ? size : -size;
      const float offset = 0.3f * deviation * random.normal();
      std::memcpy(row + format.scales_at(columns) + 4 * group, &scale, 4);
      if (format.has_offsets) std::memcpy(row + format.offsets_at(columns) + 4 * group, &offset, 4);
    }
  }
  return weight_of_bytes(std::move(name), dtype, {rows, columns}, std::move(bytes), format);
}

std::vector<float> values_of(const WeightPtr& weight) {
  std::vector<float> values(weight->rows() * weight->columns());
  dequantized(converted(weight, DType::f32))->read(0, weight->rows(), reinterpret_cast<std::byte*>(values.data()));
  return values;
}

}  // namespace bolide::test
