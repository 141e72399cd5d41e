#include "models/registry.h"

#include "ops/attention.h"
#include "ops/linear.h"
#include "ops/quantize.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

using testing::ElementsAre;

Model model_of(const std::string& keys) {
  return build_model(Checkpoint::random(ModelFolder("{" + keys + "}").path()), {.dtype = DType::bf16});
}

std::vector<int> windows_of(const std::string& keys) {
  std::vector<int> windows;
  for (const StateSpec& state : states_of(model_of(R"("num_hidden_layers": 2, )" + keys).graph)) {
    windows.push_back(state.shape.window);
  }
  return windows;
}

TEST(Registry, LayersThatTreatAnInputAlikeShareTheNodes) {
  const Graph graph = model_of(R"("model_type": "llama", "num_hidden_layers": 1, "quantization_config": {
    "quant_method": "compressed-tensors", "format": "pack-quantized", "ignore": ["lm_head"], "config_groups": {"g": {
      "targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 128, "actorder": "group"},
      "input_activations": {"num_bits": 8}}}})")
                          .graph;
  const auto count = [&]<class Kind>() { return std::ranges::count_if(graph.nodes, &Node::as<Kind>); };
  EXPECT_EQ(count.operator()<Linear>(), 8);
  EXPECT_EQ(count.operator()<Round>(), 4);
  EXPECT_EQ(count.operator()<PermuteColumns>(), 4);
}

TEST(Registry, WindowsFollowTheFamily) {
  EXPECT_THAT(windows_of(R"("model_type": "llama", "sliding_window": 9)"), ElementsAre(0, 0));
  EXPECT_THAT(windows_of(R"("model_type": "mistral")"), ElementsAre(4096, 4096));
  EXPECT_THAT(windows_of(R"("model_type": "mistral", "sliding_window": null)"), ElementsAre(0, 0));
  EXPECT_THAT(windows_of(R"("model_type": "mistral", "layer_types": ["sliding_attention", "full_attention"])"),
              ElementsAre(4096, 0));
  const std::string qwen = R"("model_type": "qwen2", "sliding_window": 9, "max_window_layers": 1)";
  EXPECT_THAT(windows_of(qwen), ElementsAre(0, 0));
  EXPECT_THAT(windows_of(qwen + R"(, "use_sliding_window": true)"), ElementsAre(0, 9));
}

TEST(Registry, OnlyDynamicRopeDependsOnThePromptsLength) {
  const std::string llama = R"("model_type": "llama", "max_position_embeddings": 100, "rope_scaling": )";
  const Model dynamic = model_of(llama + R"({"type": "dynamic", "factor": 3})");
  EXPECT_EQ(dynamic.length_dependent_from, 101);
  EXPECT_EQ(dynamic.max_context, 300);
  EXPECT_EQ(model_of(llama + R"({"type": "linear", "factor": 3})").length_dependent_from, 0);
}

TEST(Registry, RefusesWhatItCannotRun) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("architectures": ["LlamaForSequenceClassification"], "model_type": "llama")",
       "LlamaForSequenceClassification is not supported; these are: GPT2LMHeadModel, LlamaForCausalLM, Mistral"},
      {R"("model_type": "mamba")", "mamba is not supported"},
      {R"("model_type": "llama", "hidden_act": "relu2")", "hidden_act is relu2"},
      {R"("model_type": "llama", "head_dim": 7)", "head_dim should be even"},
      {R"("model_type": "qwen3", "is_causal": false)", "is_causal"},
      {R"("model_type": "qwen3", "per_layer_config": {"0": {"rms_norm_eps": 1}})", "per_layer_config"},
      {R"("model_type": "gpt2", "add_cross_attention": true)", "add_cross_attention"},
  };
  for (const auto& test : cases) EXPECT_TRUE(fails(ErrorCode::unsupported, test.second, [&] { model_of(test.first); }));
}

TEST(Registry, RefusesConfigsThatContradictThemselves) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("architectures": ["LlamaForCausalLM"], "model_type": "gemma")", "model_type should be llama"},
      {R"("model_type": "llama", "num_key_value_heads": 5)", "a divisor of the 32 heads, found 5"},
      {R"("model_type": "llama", "num_hidden_layers": 1000000000)", "num_hidden_layers should be"},
      {R"("model_type": "gpt2", "n_head": 7)", "n_head should be a divisor of the width, 768"},
      {R"("model_type": "qwen2", "layer_types": ["full_attention"])", "a list of 32 types"},
      {R"("model_type": "qwen2", "num_hidden_layers": 1, "layer_types": ["sliding_attention"])", "sliding window"},
      {R"("model_type": "qwen3", "num_hidden_layers": 1, "layer_types": ["linear_attention"])", "linear_attention"},
  };
  for (const auto& test : cases) EXPECT_TRUE(fails(ErrorCode::corrupt, test.second, [&] { model_of(test.first); }));
}

}  // namespace
}  // namespace bolide::test
