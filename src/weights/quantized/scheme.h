// What a checkpoint's settings say of its quantization, in the same terms whichever tool wrote them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/format.h"
#include "weights/config.h"
#include "weights/quantized/pattern.h"

namespace bolide {

// Decides the names and the layout of a layer's tensors.
enum class Tool { compressed_tensors, model_optimizer, gptq, awq, fp8 };

struct InputRounding {
  Code code = Code::fp8;
  int group = 0;           // Columns that share a scale; 0 is the whole row.
  bool is_static = false;  // The checkpoint stores one scale for all.
};

struct LayerScheme {
  Format format;
  int block_rows = 1;       // Rows that share their scales; 0 is all.
  bool packed = false;      // compressed-tensors keeps the integers in 32-bit words.
  bool act_order = false;   // The columns of a group may lie anywhere.
  int zero_point_bias = 0;  // What GPTQ took from each zero point before storing it.
  std::optional<InputRounding> input;
  bool fp4_input = false;  // Asked for, but not applied.
};

// As PyTorch names the module's class.
enum class LayerKind { linear, conv1d, embedding };

struct Scheme {
  struct Rule {
    NamePattern pattern;            // If empty, any name will do.
    std::optional<LayerKind> kind;  // If unset, any kind will do.
    std::optional<LayerScheme> layer;
  };

  // That of the first rule that fits. Unset for a layer that is not quantized.
  std::optional<LayerScheme> of(const std::string& path, LayerKind kind) const;

  Tool tool = Tool::compressed_tensors;
  std::vector<Rule> rules;
  bool fp8_cache = false;
};

// From the config's quantization_config, hf_quant_config.json or quantize_config.json. Fails with `unsupported`,
// naming the setting, for what cannot be honoured.
std::optional<Scheme> read_scheme(const std::filesystem::path& folder, const Config& config);

}  // namespace bolide
