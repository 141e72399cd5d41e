#include "weights/checkpoint.h"

#include "core/error.h"
#include "weights/gguf/gguf.h"
#include "weights/quantized/layers.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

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
    : config_(Config::read(folder / "config.json")), generation_(read_generation_config(folder, config_)) {}

Checkpoint Checkpoint::open(const std::filesystem::path& folder) {
  Checkpoint checkpoint(folder);
  std::optional<Scheme> scheme = read_scheme(folder, checkpoint.config_);
  const std::shared_ptr<const Safetensors> tensors = open_safetensors(folder);
  checkpoint.tensors_ = tensors;
  checkpoint.dtype_ = declared_dtype(checkpoint.config_).value_or(tensors->main_dtype());
  if (scheme) checkpoint.layers_ = stored_layers(std::move(*scheme), tensors, checkpoint.dtype_);
  return checkpoint;
}

Checkpoint Checkpoint::random(const std::filesystem::path& folder) {
  Checkpoint checkpoint(folder);
  const double range = checkpoint.config_.number("initializer_range", {.min = 0}).value_or(0);
  const float deviation = range > 0 ? static_cast<float>(range) : 0.02f;
  checkpoint.dtype_ = declared_dtype(checkpoint.config_).value_or(DType::f32);
  checkpoint.tensors_ = random_tensors(checkpoint.dtype_, deviation);
  if (auto scheme = read_scheme(folder, checkpoint.config_)) {
    checkpoint.layers_ = random_layers(std::move(*scheme), checkpoint.dtype_, deviation);
  }
  return checkpoint;
}

Checkpoint Checkpoint::open_gguf(const std::filesystem::path& file) {
  const gguf::Model model = gguf::open_model(file);
  Checkpoint checkpoint(model.config);
  checkpoint.keeps_transposes_ = false;
  checkpoint.dtype_ = model.tensors->main_dtype();
  checkpoint.tensors_ = model.tensors;
  return checkpoint;
}

bool Checkpoint::stores(const std::string& name) const { return tensors_->stores(name); }

std::vector<std::string> Checkpoint::stored_names() const { return tensors_->stored_names(); }

WeightPtr Checkpoint::weight(const std::string& name, const std::vector<std::int64_t>& shape) const {
  return tensors_->weight(name, shape);
}

}  // namespace bolide
