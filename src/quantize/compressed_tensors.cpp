#include "quantize/compressed_tensors.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"

namespace bolide::quantize {
namespace {

// 4-bit codes and zero points are stored plus 8, eight to an int32 from its low bits up: codes along a row, and zero
// points down a column.
constexpr int kPerWord = 8, kExcess = 8;
constexpr std::int64_t kPieceRows = 8 * kPerWord;

bool is_packed(const Format& format) { return format.code == Code::int4; }

StoredType stored_type(DType dtype) {
  return {dtype == DType::f32 ? "F32" : dtype == DType::f16 ? "F16" : "BF16", size_of(dtype)};
}

std::string input_scale_name(const Weight& weight) {
  return weight.name().substr(0, weight.name().rfind('.')) + ".input_scale";
}

// Calls body(first row, rows, their bytes).
template <class Body>
void for_pieces(const Weight& weight, ThreadPool& pool, const Body& body) {
  pool.for_each(divide_up(weight.rows(), kPieceRows), [&](std::int64_t piece) {
    const std::int64_t first = piece * kPieceRows, count = std::min(kPieceRows, weight.rows() - first);
    std::vector<std::byte> bytes(count * weight.row_bytes());
    weight.read(first, count, bytes.data());
    body(first, count, bytes);
  });
}

void write_floats(const SafetensorsWriter& writer, const std::string& name, std::int64_t first,
                  const std::vector<float>& values, DType dtype) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  convert(values.data(), DType::f32, bytes.data(), dtype, std::ssize(values));
  writer.write(name, first * size_of(dtype), bytes);
}

Json arguments(const Format& format, const char* strategy, bool dynamic) {
  return {{"num_bits", bits_of(format.code)},
          {"type", is_integer(format.code) ? "int" : "float"},
          {"symmetric", !format.has_offsets},
          {"strategy", strategy},
          {"group_size", format.group ? Json(format.group) : Json()},
          {"dynamic", dynamic}};
}

}  // namespace

TensorSpec plain_tensor(const Weight& weight, DType dtype) {
  return {weight.name(), stored_type(dtype), weight.shape()};
}

std::vector<TensorSpec> quantized_tensors(const Weight& weight, const Scheme& scheme) {
  const std::string& name = weight.name();
  const std::int64_t rows = weight.rows(), groups = scheme.format.groups(weight.columns());
  std::vector<TensorSpec> tensors = {{name + "_scale", stored_type(scheme.dtype), {rows, groups}}};
  if (is_packed(scheme.format)) {
    tensors.push_back({name + "_packed", {"I32", 4}, {rows, weight.columns() / kPerWord}});
    tensors.push_back({name + "_zero_point", {"I32", 4}, {divide_up(rows, kPerWord), groups}});
    tensors.push_back({name + "_shape", {"I64", 8}, {2}});
  } else {
    tensors.push_back({name, {is_integer(scheme.format.code) ? "I8" : "F8_E4M3", 1}, weight.shape()});
  }
  if (scheme.inputs == Scheme::fixed_scale)
    tensors.push_back({input_scale_name(weight), stored_type(scheme.dtype), {1}});
  return tensors;
}

void write_plain(const SafetensorsWriter& writer, const WeightPtr& weight, DType dtype, ThreadPool& pool) {
  const WeightPtr stored = converted(weight, dtype);
  for_pieces(*stored, pool, [&](std::int64_t first, std::int64_t, const std::vector<std::byte>& bytes) {
    writer.write(stored->name(), first * stored->row_bytes(), bytes);
  });
}

void write_quantized(const SafetensorsWriter& writer, const Weight& weight, ThreadPool& pool) {
  const std::string& name = weight.name();
  const Format& format = *weight.format();
  const bool packed = is_packed(format);
  const std::int64_t columns = weight.columns(), groups = format.groups(columns);
  const std::int64_t code_bytes = packed ? columns / 2 : columns;
  for_pieces(weight, pool, [&](std::int64_t first, std::int64_t count, const std::vector<std::byte>& bytes) {
    std::vector<std::byte> codes(count * code_bytes);
    std::vector<float> scales;
    std::vector<std::uint32_t> zeros(divide_up(count, kPerWord) * groups);
    for (std::int64_t row = 0; row < count; ++row) {
      const std::byte* from = &bytes[row * weight.row_bytes()];
      const auto* row_scales = reinterpret_cast<const float*>(from + format.scales_at(columns));
      scales.insert(scales.end(), row_scales, row_scales + groups);
      if (!packed) {
        std::copy_n(from, columns, &codes[row * code_bytes]);
        continue;
      }
      const auto nibble = [&](std::int64_t column) { return static_cast<std::int8_t>(from[column]) + kExcess; };
      for (std::int64_t i = 0; i < code_bytes; ++i) {
        codes[row * code_bytes + i] = static_cast<std::byte>(nibble(2 * i) | nibble(2 * i + 1) << 4);
      }
      const auto* offsets = reinterpret_cast<const float*>(from + format.offsets_at(columns));
      for (std::int64_t group = 0; group < groups; ++group) {
        const auto zero = static_cast<std::uint32_t>(std::lround(-offsets[group] / row_scales[group]) + kExcess);
        zeros[row / kPerWord * groups + group] |= zero << (4 * (row % kPerWord));
      }
    }
    if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale); })) {
      fail(ErrorCode::numeric, "{} has values that are not finite", name);
    }
    writer.write(packed ? name + "_packed" : name, first * code_bytes, codes);
    write_floats(writer, name + "_scale", first * groups, scales, weight.dtype());
    if (packed) writer.write(name + "_zero_point", first / kPerWord * groups * 4, std::as_bytes(std::span(zeros)));
  });
  if (packed) writer.write(name + "_shape", 0, std::as_bytes(std::span(weight.shape())));
}

void write_input_scale(const SafetensorsWriter& writer, const Weight& weight, float scale) {
  write_floats(writer, input_scale_name(weight), 0, {scale}, weight.dtype());
}

std::string quantized_config(const std::filesystem::path& source, const Scheme& scheme, const std::string& head) {
  const Format& format = scheme.format;
  const char* layout = is_packed(format)         ? "pack-quantized"
                       : is_integer(format.code) ? "int-quantized"
                                                 : "float-quantized";
  const bool per_token = scheme.inputs == Scheme::scale_per_token;
  const Json group = {
      {"targets", Json::array({"Linear"})},
      {"weights", arguments(format, format.group ? "group" : "channel", false)},
      {"input_activations",
       scheme.inputs == Scheme::unrounded ? Json() : arguments(format, per_token ? "token" : "tensor", per_token)},
      {"format", layout}};
  Json config = read_json(source);
  config["dtype"] = config["torch_dtype"] = std::string(name_of(scheme.dtype));
  config["quantization_config"] = {{"quant_method", "compressed-tensors"},
                                   {"quantization_status", "compressed"},
                                   {"format", layout},
                                   {"config_groups", {{"group_0", group}}},
                                   {"ignore", Json::array({head})}};
  return config.dump(2) + '\n';
}

}  // namespace bolide::quantize
