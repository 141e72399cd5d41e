#include "weights/quantized/scheme.h"

#include <cmath>
#include <numeric>

#include "core/quantized.h"
#include "weights/checkpoint.h"
#include "weights/fixtures.h"
#include "weights/quantized/layers.h"

namespace bolide::test {
namespace {

std::string with_settings(const std::string& settings) { return R"({"quantization_config": {)" + settings + "}}"; }

std::string compressed(const std::string& group, const std::string& format = "int-quantized") {
  return R"("quant_method": "compressed-tensors", "format": ")" + format + R"(", "config_groups": {"g": {)" + group +
         R"(, "targets": ["Linear"]}})";
}

TEST(Scheme, RefusesWhatItCannotHonourByName) {
  const std::string int8 = R"("weights": {"num_bits": 8})";
  const std::pair<std::string, std::string> cases[] = {
      {R"("quant_method": "hqq")", "quant_method is hqq"},
      {R"("load_in_4bit": true)", "quant_method is missing"},
      {R"("quant_method": "gptq", "bits": 5)", "bits is 5"},
      {R"("quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin")", "checkpoint_format is marlin"},
      {R"("quant_method": "gptq", "bits": 4, "pack_dtype": "int16")", "pack_dtype is int16"},
      {R"("quant_method": "awq", "version": "GEMV")", "version is GEMV"},
      {R"("quant_method": "awq", "zero_point": false)", "zero_point is false"},
      {R"("quant_method": "fp8", "fmt": "e5m2")", "fmt is e5m2"},
      {R"("quant_method": "fp8", "scale_fmt": "ue8m0")", "scale_fmt is ue8m0"},
      {R"("quant_algo": "FP8", "kv_cache_quant_algo": "NVFP4")", "kv_cache_quant_algo is NVFP4"},
      {compressed(int8, "marlin-24"), "format is marlin-24"},
      {compressed(int8) + R"(, "sparsity_config": {"format": "sparse-bitmask"})", "format is sparse-bitmask"},
      {compressed(int8) + R"(, "transform_config": {"config_groups": {}})", "transform_config"},
      {compressed(int8) + R"(, "kv_cache_scheme": {"type": "int", "num_bits": 8})", "kv_cache_scheme.type is int"},
      {compressed(int8 + R"(, "output_activations": {"num_bits": 8})"), "g.output_activations"},
      {compressed(int8 + R"(, "input_activations": {"num_bits": 4})"), "input_activations.num_bits is 4"},
      {compressed(int8 + R"(, "input_activations": {"symmetric": false})"), "input_activations.symmetric"},
      {compressed(R"("input_activations": {"num_bits": 8})"), "g.weights is missing"},
  };
  for (const auto& [settings, message] : cases) {
    const ModelFolder folder(with_settings(settings));
    EXPECT_TRUE(fails(ErrorCode::unsupported, message, [&] { Checkpoint::open(folder.path()); }));
    EXPECT_TRUE(fails(ErrorCode::unsupported, message, [&] { Checkpoint::random(folder.path()); }));
  }
}

Scheme scheme_of(const std::string& settings) {
  const ModelFolder folder;
  return read_scheme(folder.path(), Config::parse(with_settings(settings), "c")).value();
}

TEST(Scheme, LeavesOutWholePartsOfAPathOnly) {
  const Scheme scheme = scheme_of(R"("quant_method": "fp8", "modules_to_not_convert": ["mlp.gate", "layers.1"])");
  EXPECT_TRUE(scheme.of("model.layers.10.mlp.gate_proj", LayerKind::linear));
  EXPECT_FALSE(scheme.of("model.layers.10.mlp.gate", LayerKind::linear));
  EXPECT_FALSE(scheme.of("model.layers.1.mlp.up_proj", LayerKind::linear));
  EXPECT_FALSE(scheme.of("model.embed_tokens", LayerKind::embedding));
}

TEST(Scheme, RefusesPatternsThatAreBrokenOrEndless) {
  const auto ignoring = [](const std::string& regex) {
    return scheme_of(compressed(R"("weights": {"num_bits": 8})") + R"(, "ignore": ["re:)" + regex + R"("])");
  };
  EXPECT_TRUE(fails(ErrorCode::corrupt, "ignore holds (a", [&] { ignoring("(a"); }));
  EXPECT_TRUE(fails(ErrorCode::unsupported, "takes too long",
                    [&] { ignoring("(.*)*(.*)*[XY]").of("model.layers.0.self_attn.q_proj", LayerKind::linear); }));
}

TEST(RandomLayers, HaveTheSpreadOfTheConfigAndUseTheRangeOfTheirCodes) {
  for (const std::string& settings :
       {std::string(R"("quant_method": "awq")"), std::string(R"("quant_method": "fp8", "weight_block_size": [8, 128])"),
        std::string(R"("quant_algo": "NVFP4")"), compressed(R"("weights": {"num_bits": 8, "strategy": "channel"})")}) {
    SCOPED_TRACE(settings);
    const ModelFolder folder(R"({"initializer_range": 0.05, "quantization_config": {)" + settings + "}}");
    const Checkpoint checkpoint = Checkpoint::random(folder.path());
    const WeightPtr weight = checkpoint.quantized_layers()->layer("up_proj", {64, 1030}).value().weight;
    const std::vector<float> values = floats_of(dequantized(weight));
    EXPECT_NEAR(std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size()), 0.05,
                0.008);

    std::vector<std::byte> row(weight->row_bytes());
    weight->read(5, 1, row.data());
    float largest = 0;
    for (int i = 0; i < weight->columns(); ++i) {
      largest = std::max(largest, value_of(weight->format()->code, static_cast<std::uint8_t>(row[i])));
    }
    EXPECT_GT(largest, 0.6f * reach_of(weight->format()->code));
  }
}

}  // namespace
}  // namespace bolide::test
