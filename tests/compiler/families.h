// Small models of each family, compiled.
#pragma once

#include "compiler/compile.h"
#include "models/registry.h"
#include "weights/fixtures.h"

namespace bolide::test {

inline constexpr StepLimits kLimits{.rows = 24, .outputs = 5, .spans = 5, .pages = 64};

struct FamilyOptions {
  int layers = 2;
  int head_size = 64;
  DType dtype = DType::bf16;
  bool tied = false;
};

inline Program compile_family(const char* family, const Target& target, const FamilyOptions& options = {}) {
  const ModelFolder folder(fmt::format(
      R"({{"model_type": "{}", "vocab_size": 1000, "num_hidden_layers": {}, "hidden_size": {}, "head_dim": {},
           "num_attention_heads": 4, "num_key_value_heads": 1, "intermediate_size": 640, "tie_word_embeddings": {}}})",
      family, options.layers, 4 * options.head_size, options.head_size, options.tied));
  const Model model = build_model(Checkpoint::random(folder.path()), {options.dtype, target.float32_activations});
  return compile(model.graph, target, kLimits);
}

// The ops of the launches that one more layer adds.
inline std::vector<std::string> launches_per_layer(const char* family, const Target& target,
                                                   FamilyOptions options = {}) {
  const Program shallow = compile_family(family, target, options);
  ++options.layers;
  const Program deep = compile_family(family, target, options);
  std::vector<std::string> names;
  for (const Node& node : deep.graph.nodes) names.push_back(node.op->name());
  for (const Node& node : shallow.graph.nodes) names.erase(std::ranges::find(names, node.op->name()));
  return names;
}

}  // namespace bolide::test
