// How each tool names and lays out a layer's tensors.
#include <algorithm>

#include "core/error.h"
#include "weights/quantized/layer_tensors.h"
#include "weights/quantized/layers.h"
#include "weights/quantized/unpacked.h"

namespace bolide {
namespace {

// Zero points of symmetric numbers, which some versions of compressed-tensors save.
void require_zeros(LayerTensors& tensors, std::string_view part) {
  if (!tensors.skip_zeros(part)) {
    fail(ErrorCode::corrupt, "{} should be 0, since the settings say symmetric", tensors.name_of(part));
  }
}

class LayerReader {
 public:
  LayerReader(LayerTensors& tensors, const LayerScheme& scheme, const LayerShape& shape)
      : tensors_(tensors),
        scheme_(scheme),
        rows_(shape.rows),
        columns_(shape.columns),
        groups_(scheme.format.groups(columns_)),
        bits_(bits_of(scheme.format.code)),
        packed_{.format = scheme.format,
                .rows = rows_,
                .columns = columns_,
                .block_rows = scheme.block_rows ? scheme.block_rows : rows_} {}

  QuantizedLayer read(Tool tool, DType dtype) {
    switch (tool) {
      case Tool::compressed_tensors: read_compressed_tensors(); break;
      case Tool::model_optimizer: read_model_optimizer(); break;
      case Tool::gptq: read_gptq(); break;
      case Tool::awq: read_awq(); break;
      case Tool::fp8: read_fp8(); break;
    }
    layer_.rounding = scheme_.input;
    if (scheme_.input && scheme_.input->is_static) {
      layer_.static_scale = tensors_.scale(tensors_.either({"input_scale", "activation_scale"}));
    }
    layer_.order = packed_.order;
    layer_.weight = unpacked(tensors_.name_of("weight"), dtype, std::move(packed_));
    layer_.tensors = tensors_.used();
    return std::move(layer_);
  }

 private:
  bool is_fp4() const { return scheme_.format.code == Code::fp4; }
  std::int64_t blocks() const { return divide_up(rows_, packed_.block_rows); }
  std::int64_t words_for(std::int64_t count) const { return divide_up(count * bits_, 32); }

  void read_byte_codes() {
    packed_.codes = {tensors_.matrix("weight", {is_integer(scheme_.format.code) ? "I8" : "F8_E4M3"}, rows_, columns_)};
  }

  void read_fp4_codes(std::string_view part) {
    packed_.codes = {.matrix = tensors_.matrix(part, {"U8"}, rows_, divide_up(columns_, 2)), .bits = 4};
  }

  void read_scales(std::string_view part) {
    if (!is_fp4()) {
      packed_.scales = {tensors_.float_matrix(part, blocks(), groups_)};
    } else if (scheme_.format.group == 16) {
      packed_.scales = {.matrix = tensors_.matrix(part, {"F8_E4M3"}, rows_, groups_), .type = PackedScales::e4m3};
    } else {
      packed_.scales = {.matrix = tensors_.matrix(part, {"U8", "F8_E8M0"}, rows_, groups_), .type = PackedScales::e8m0};
    }
  }

  // The tensor gives each column's group. Sorted by that, the columns have the groups that the Format expects.
  void read_order(std::string_view part) {
    if (!tensors_.has(part) && (!scheme_.act_order || groups_ == 1)) return;
    const std::vector<std::int64_t> group_of = tensors_.integers(part, columns_);
    if (!scheme_.act_order && std::ranges::count(group_of, -1) == columns_) return;  // Saved but never set.
    const std::int64_t size = scheme_.format.group ? scheme_.format.group : columns_;
    std::vector<std::int64_t> filled(groups_);
    packed_.order.resize(columns_);
    for (std::int32_t column = 0; column < columns_; ++column) {
      const std::int64_t group = group_of[column];
      if (group < 0 || group >= groups_ || filled[group] == std::min(size, columns_ - group * size)) {
        fail(ErrorCode::corrupt, "{} should make {} groups of {} columns, but puts column {} into group {}",
             tensors_.name_of(part), groups_, size, column, group);
      }
      packed_.order[group * size + filled[group]++] = column;
    }
    if (std::ranges::is_sorted(packed_.order)) packed_.order = {};
  }

  void read_compressed_tensors() {
    if (is_fp4()) {
      read_fp4_codes("weight_packed");
    } else if (scheme_.packed) {
      packed_.codes = {.matrix = tensors_.matrix("weight_packed", {"I32"}, rows_, words_for(columns_)),
                       .bits = bits_,
                       .sign = PackedNumbers::biased};
    } else {
      read_byte_codes();
    }
    if (tensors_.has("weight_shape")) {
      if (const auto shape = tensors_.integers("weight_shape", 2); shape != std::vector{rows_, columns_}) {
        fail(ErrorCode::corrupt, "config.json calls for {} to be {}, found {}", tensors_.name_of("weight_shape"),
             list_text({rows_, columns_}), list_text(shape));
      }
    }
    read_scales("weight_scale");
    if (packed_.scales.type == PackedScales::e4m3) packed_.scales.divisor = tensors_.scale("weight_global_scale");
    read_order("weight_g_idx");

    constexpr std::string_view kZeros = "weight_zero_point";
    if (!scheme_.format.has_offsets) {
      require_zeros(tensors_, kZeros);
    } else if (tensors_.entry(kZeros).dtype == "I32") {
      packed_.zero_points = {.matrix = tensors_.matrix(kZeros, {"I32"}, words_for(blocks()), groups_),
                             .bits = bits_,
                             .direction = PackedNumbers::down,
                             .sign = PackedNumbers::biased};
    } else {
      packed_.zero_points = {tensors_.matrix(kZeros, {"I8"}, blocks(), groups_)};
    }
    require_zeros(tensors_, "input_zero_point");
    if (scheme_.fp4_input && tensors_.has("input_global_scale")) tensors_.floats("input_global_scale", 1);
  }

  void read_model_optimizer() {
    if (is_fp4()) {
      read_fp4_codes("weight");
    } else if (bits_ == 4) {
      packed_.codes = {.matrix = tensors_.matrix("weight", {"U8"}, divide_up(rows_, 2), columns_),
                       .bits = 4,
                       .direction = PackedNumbers::down,
                       .sign = PackedNumbers::twos_complement};
    } else {
      read_byte_codes();
    }
    read_scales("weight_scale");
    if (is_fp4()) packed_.scales.factor = tensors_.scale("weight_scale_2");
    if (is_fp4() && tensors_.has("input_scale")) tensors_.floats("input_scale", 1);
    if (tensors_.has("pre_quant_scale")) layer_.column_scales = tensors_.floats("pre_quant_scale", columns_);
  }

  // GPTQ and AWQ store each matrix with a row for each input.
  void read_scales_by_input(PackedNumbers::Direction direction) {
    packed_.scales = {.matrix = tensors_.float_matrix("scales", groups_, rows_), .transposed = true};
    packed_.zero_points = words_by_input("qzeros", groups_, words_for(rows_), direction);
    packed_.zero_points.addend = scheme_.zero_point_bias;
  }

  PackedNumbers words_by_input(std::string_view part, std::int64_t rows, std::int64_t columns,
                               PackedNumbers::Direction direction) {
    return {.matrix = tensors_.matrix(part, {"I32"}, rows, columns),
            .transposed = true,
            .bits = bits_,
            .direction = direction,
            .sign = PackedNumbers::biased};
  }

  void read_gptq() {
    packed_.codes = words_by_input("qweight", words_for(columns_), rows_, PackedNumbers::across);
    read_scales_by_input(PackedNumbers::down);
    read_order("g_idx");
    tensors_.skip_zeros("bias");  // AutoGPTQ gave one to every layer.
  }

  void read_awq() {
    packed_.codes = words_by_input("qweight", columns_, words_for(rows_), PackedNumbers::interleaved);
    read_scales_by_input(PackedNumbers::interleaved);
  }

  // Despite its name, weight_scale_inv multiplies. Without blocks, only its shape tells whether each row has its own.
  void read_fp8() {
    read_byte_codes();
    const std::string_view part = tensors_.either({"weight_scale_inv", "weight_scale"});
    if (!scheme_.block_rows && std::ranges::count(tensors_.entry(part).shape, rows_)) packed_.block_rows = 1;
    read_scales(part);
  }

  LayerTensors& tensors_;
  const LayerScheme& scheme_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t groups_;
  int bits_;
  PackedLayer packed_;
  QuantizedLayer layer_;
};

class StoredLayers final : public QuantizedLayers {
 public:
  StoredLayers(Scheme scheme, std::shared_ptr<const Safetensors> tensors, DType dtype)
      : QuantizedLayers(std::move(scheme)), tensors_(std::move(tensors)), dtype_(dtype) {}

  std::optional<QuantizedLayer> layer(const std::string& path, const LayerShape& shape) const override {
    const std::optional<LayerScheme> how = scheme().of(path, shape.kind);
    LayerTensors tensors(*tensors_, path);
    if (!how || is_plain(tensors)) return std::nullopt;
    if (shape.kind == LayerKind::conv1d && scheme().tool != Tool::gptq && scheme().tool != Tool::awq) {
      fail(ErrorCode::unsupported, "{} is a quantized Conv1D, which can be read only from GPTQ and AWQ", path);
    }
    return LayerReader(tensors, *how, shape).read(scheme().tool, dtype_);
  }

  CacheScales cache_scales(const std::string& attention_path) const override {
    LayerTensors tensors(*tensors_, attention_path);
    const auto scale = [&](std::initializer_list<std::string_view> parts) {
      return tensors.has(tensors.either(parts)) ? tensors.scale(tensors.either(parts)) : 1;
    };
    require_zeros(tensors, "k_zero_point");
    require_zeros(tensors, "v_zero_point");
    return {.key = scale({"k_scale", "k_proj.k_scale", "kv_scale"}),
            .value = scale({"v_scale", "v_proj.v_scale", "kv_scale"}),
            .tensors = tensors.used()};
  }

 private:
  // Tools leave out layers that their settings do not mention: odd shapes, or those outside a list that is not saved.
  static bool is_plain(const LayerTensors& tensors) {
    if (tensors.has(tensors.either({"weight_scale", "weight_scale_inv", "scales"})) || !tensors.has("weight"))
      return false;
    const std::string& type = tensors.entry("weight").dtype;
    return type == "F32" || type == "F16" || type == "BF16";
  }

  std::shared_ptr<const Safetensors> tensors_;
  DType dtype_;
};

}  // namespace

std::unique_ptr<QuantizedLayers> stored_layers(Scheme scheme, std::shared_ptr<const Safetensors> tensors, DType dtype) {
  return std::make_unique<StoredLayers>(std::move(scheme), std::move(tensors), dtype);
}

}  // namespace bolide
