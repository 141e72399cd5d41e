// The tensors and the configuration of a compressed-tensors checkpoint. A quantized matrix is called MODULE.weight, and
// its parts get that name with suffixes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/thread_pool.h"
#include "core/weight.h"
#include "quantize/safetensors_writer.h"
#include "quantize/scheme.h"

namespace bolide::quantize {

TensorSpec plain_tensor(const Weight& weight, DType dtype);
std::vector<TensorSpec> quantized_tensors(const Weight& weight, const Scheme& scheme);

void write_plain(const SafetensorsWriter& writer, const WeightPtr& weight, DType dtype, ThreadPool& pool);
// The weight comes from rounded_to_nearest(). Fails with `numeric` if that met a value that is not finite.
void write_quantized(const SafetensorsWriter& writer, const Weight& weight, ThreadPool& pool);
void write_input_scale(const SafetensorsWriter& writer, const Weight& weight, float scale);

// The text of `source`, a config.json, for the model in this scheme. The module called `head` is not quantized.
std::string quantized_config(const std::filesystem::path& source, const Scheme& scheme, const std::string& head);

}  // namespace bolide::quantize
