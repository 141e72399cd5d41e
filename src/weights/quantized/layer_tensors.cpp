#include "weights/quantized/layer_tensors.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace bolide {
namespace {

std::vector<std::int64_t> without_ones(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

template <class Number>
std::vector<Number> read_whole(const Weight& weight) {
  std::vector<Number> numbers(weight.bytes() / sizeof(Number));
  weight.read(0, weight.rows(), reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

}  // namespace

std::string_view LayerTensors::either(std::initializer_list<std::string_view> parts) const {
  const auto* found = std::ranges::find_if(parts, [&](std::string_view part) { return has(part); });
  return found == parts.end() ? *parts.begin() : *found;
}

const TensorEntry& LayerTensors::entry(std::string_view part) const {
  if (!has(part)) {
    fail(ErrorCode::corrupt, "the quantization settings call for {}, which is not stored", name_of(part));
  }
  return tensors_.entry(name_of(part));
}

WeightPtr LayerTensors::matrix(std::string_view part, std::initializer_list<std::string_view> types, std::int64_t rows,
                               std::int64_t columns) {
  const TensorEntry& found = entry(part);
  if (!std::ranges::count(types, found.dtype)) {
    std::string list;
    for (const std::string_view type : types) list.append(list.empty() ? "" : " or ").append(type);
    fail(ErrorCode::corrupt, "the quantization settings call for {} in {}, found {}", found.name, list, found.dtype);
  }
  if (without_ones(found.shape) != without_ones({rows, columns})) {
    fail(ErrorCode::corrupt, "the quantization settings call for {} of shape {}, found {}", found.name,
         list_text({rows, columns}), list_text(found.shape));
  }
  used_.push_back(found.name);
  return tensors_.raw_rows(found.name, rows);
}

std::vector<float> LayerTensors::floats(std::string_view part, std::int64_t count) {
  return read_whole<float>(*converted(float_matrix(part, 1, count), DType::f32));
}

std::vector<std::int64_t> LayerTensors::integers(std::string_view part, std::int64_t count) {
  const WeightPtr stored = matrix(part, {"I32", "I64"}, 1, count);
  if (entry(part).dtype == "I64") return read_whole<std::int64_t>(*stored);
  const std::vector<std::int32_t> narrow = read_whole<std::int32_t>(*stored);
  return {narrow.begin(), narrow.end()};
}

float LayerTensors::scale(std::string_view part) {
  const float value = floats(part, 1).front();
  if (!std::isfinite(value) || value <= 0) {
    fail(ErrorCode::corrupt, "{} should be positive and finite, found {}", name_of(part), value);
  }
  return value;
}

bool LayerTensors::skip_zeros(std::string_view part) {
  if (!has(part)) return true;
  const auto bytes = read_whole<std::uint8_t>(*tensors_.raw_rows(name_of(part), 1));
  if (std::ranges::count(bytes, 0) != std::ssize(bytes)) return false;
  used_.push_back(name_of(part));
  return true;
}

}  // namespace bolide
