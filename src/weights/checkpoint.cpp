#include "weights/checkpoint.h"

#include "core/error.h"
#include "weights/folder.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

void refuse_quantization(const Config& config, std::string_view key) {
  const std::optional<Config> settings = config.object(key);
  if (!settings) return;
  const std::string method = settings->text("quant_method").value_or(settings->text("quant_algo").value_or("unnamed"));
  fail(ErrorCode::unsupported, "{} describes quantized weights ({}); only float32, float16 and bfloat16 are supported",
       config.describe(key), method);
}

std::optional<DType> declared_dtype(const Config& config) {
  const std::string_view key = config.has("dtype") ? "dtype" : "torch_dtype";
  const std::optional<std::string> name = config.text(key);
  if (!name) return std::nullopt;
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (name == name_of(dtype)) return dtype;
  }
  fail(ErrorCode::unsupported, "{} should be float32, float16 or bfloat16, found {}", config.describe(key), *name);
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder)
    : config_(Config::read(folder / "config.json")), generation_(read_generation_config(folder, config_)) {
  refuse_quantization(config_, "quantization_config");
  // NVIDIA's Model Optimizer keeps its settings in a file of their own.
  if (const auto file = folder / "hf_quant_config.json"; is_listed(file)) {
    refuse_quantization(Config::read(file), "quantization");
  }
}

Checkpoint Checkpoint::open(const std::filesystem::path& folder) {
  Checkpoint checkpoint(folder);
  checkpoint.tensors_ = open_safetensors(folder);
  checkpoint.dtype_ = declared_dtype(checkpoint.config_).value_or(checkpoint.tensors_->main_dtype());
  return checkpoint;
}

Checkpoint Checkpoint::random(const std::filesystem::path& folder) {
  Checkpoint checkpoint(folder);
  const double deviation = checkpoint.config_.number("initializer_range", {.min = 0}).value_or(0);
  checkpoint.dtype_ = declared_dtype(checkpoint.config_).value_or(DType::f32);
  checkpoint.tensors_ = random_tensors(checkpoint.dtype_, deviation > 0 ? static_cast<float>(deviation) : 0.02f);
  return checkpoint;
}

bool Checkpoint::stores(const std::string& name) const { return tensors_->stores(name); }

std::vector<std::string> Checkpoint::stored_names() const { return tensors_->stored_names(); }

WeightPtr Checkpoint::weight(const std::string& name, const std::vector<std::int64_t>& shape) const {
  return tensors_->weight(name, shape);
}

}  // namespace bolide
