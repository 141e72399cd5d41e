#include "core/quantized.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace bolide {
namespace {

float float_at(const std::byte* row, std::int64_t first, std::int64_t index) {
  float value = 0;
  std::memcpy(&value, row + first + 4 * index, 4);
  return value;
}

class Dequantized final : public MappedRows {
 public:
  explicit Dequantized(const WeightPtr& source) : MappedRows(source, source->dtype(), std::nullopt) {
    for (int byte = 0; byte < 256; ++byte) values_[byte] = value_of(source->format()->code, byte);
  }

 private:
  void map(const std::byte* row, std::byte* out) const override {
    const Format& from = *source().format();
    std::array<float, 256> piece{};
    for (std::int64_t first = 0, count = 0; first < columns(); first += count) {
      const std::int64_t group = from.group_of(first), group_end = from.group ? (group + 1) * from.group : columns();
      count = std::min({group_end - first, columns() - first, std::ssize(piece)});
      const float scale = float_at(row, from.scales_at(columns()), group);
      const float offset = from.has_offsets ? float_at(row, from.offsets_at(columns()), group) : 0;
      for (int i = 0; i < count; ++i) piece[i] = values_[static_cast<std::uint8_t>(row[first + i])] * scale + offset;
      convert(piece.data(), DType::f32, out + first * size_of(dtype()), dtype(), count);
    }
  }

  std::array<float, 256> values_{};
};

class Widened final : public MappedRows {
 public:
  Widened(const WeightPtr& source, const Format& format) : MappedRows(source, source->dtype(), format) {}

 private:
  void map(const std::byte* row, std::byte* out) const override {
    const Format &from = *source().format(), &to = *format();
    std::memcpy(out, row, from.scales_at(columns()));
    for (std::int64_t group = 0; group < to.groups(columns()); ++group) {
      const std::int64_t old = from.group_of(group * to.group);
      const float offset = from.has_offsets ? float_at(row, from.offsets_at(columns()), old) : 0;
      std::memcpy(out + to.scales_at(columns()) + 4 * group, row + from.scales_at(columns()) + 4 * old, 4);
      if (to.has_offsets) std::memcpy(out + to.offsets_at(columns()) + 4 * group, &offset, 4);
    }
  }
};

}  // namespace

std::string to_string(const Format& format) {
  return fmt::format("{}{}{}{}", is_integer(format.code) ? "int" : "fp", bits_of(format.code),
                     format.group ? fmt::format("/{}", format.group) : "", format.has_offsets ? "+offsets" : "");
}

WeightPtr dequantized(WeightPtr weight) {
  return weight->format() ? std::make_shared<Dequantized>(weight) : std::move(weight);
}

std::optional<Format> common_format(const Format& a, const Format& b) {
  if (a.code != b.code && !(is_integer(a.code) && is_integer(b.code))) return std::nullopt;
  return Format{std::max(a.code, b.code), std::gcd(a.group, b.group), a.has_offsets || b.has_offsets};
}

WeightPtr widened(WeightPtr weight, const Format& format) {
  return weight->format() == format ? std::move(weight) : std::make_shared<Widened>(weight, format);
}

}  // namespace bolide
