#include <map>

#include "nn/layers.h"
#include "nn/rotary.h"
#include "ops/rotary.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

using namespace nn;
using testing::ElementsAre;

// Float32 tensors of shape [2, 2], each filled with one byte.
std::string file_of(const std::map<std::string, char>& tensors) {
  std::string header, data;
  for (const auto& [name, byte] : tensors) {
    header += fmt::format(R"({}"{}": {{"dtype": "F32", "shape": [2, 2], "data_offsets": [{}, {}]}})",
                          header.empty() ? "" : ", ", name, data.size(), data.size() + 16);
    data.append(16, byte);
  }
  return safetensors_file("{" + header + "}", data);
}

Checkpoint checkpoint_of(const std::map<std::string, char>& tensors) {
  const ModelFolder folder;
  folder.write("model.safetensors", file_of(tensors));
  return Checkpoint::open(folder.path());
}

TEST(Network, SharesRotationsAndPlansAndPutsThemFirst) {
  const Checkpoint checkpoint = Checkpoint::random(ModelFolder().path());
  Network network(checkpoint, {DType::bf16, DType::f32});
  const Scope root(network);
  const WeightPtr table = root.matrix("table", 11, 16);
  Value x = embed(root / "embed", root.tokens(), table);
  for (const Block& layer : root.blocks("layers", 4)) {
    const Rotary rotate(Config::parse(layer.index == 3 ? R"({"rope_theta": 50})" : "{}", "c"), {8, 100 - layer.index});
    const Heads h = rotate(heads(linear(layer / "in", x, 16, {.bias = true}), 8));
    x = attend(layer, h, h, h, {.window = layer.index % 2 * 5});
  }
  const Graph graph = network.finish(logits(root / "head", root.output_rows(x), {{table}}).id());

  std::vector<std::string> lines;
  for (const Node& node : graph.nodes) lines.push_back(node.op->name());
  EXPECT_THAT(std::span(lines).first(7),
              ElementsAre("expand", "expand", "rotations", "rotations", "plan_attention", "plan_attention", "embed"));
  EXPECT_EQ(to_string(graph, graph.nodes[7]),
            "linear(embed: float32[rows, 16], layers.0.in.weight: bfloat16[16, 16], layers.0.in.bias: float32[16]) -> "
            "(layers.0.in: float32[rows, 16])");
  EXPECT_EQ(lines.back(), "sample");
  EXPECT_EQ(to_string(graph.type(graph.results.at(0))), "float32[outputs, 11]");
  EXPECT_EQ(states_of(graph).size(), 4);
  EXPECT_EQ(states_of(graph).back().dtype, DType::bf16);
  EXPECT_EQ(network.facts().parameters, 11 * 16 + 4 * 17 * 16);
  EXPECT_EQ(network.facts().max_context, 97);
}

TEST(Network, NamesTensorsThatNothingUsed) {
  const Checkpoint checkpoint = checkpoint_of({{"table", 1}, {"buffer", 1}, {"extra.scale", 1}});
  Network network(checkpoint, {});
  const Scope root(network);
  const WeightPtr table = root.matrix("table", 2, 2);
  root.ignore("buffer");
  const Value result = logits(root, root.output_rows(embed(root, root.tokens(), table)), {{table}});
  EXPECT_TRUE(fails(ErrorCode::corrupt, "does not use: extra.scale", [&] { network.finish(result.id()); }));
}

TEST(TokenTables, AreOneWeightOnlyIfTiedAndNotStoredApart) {
  const auto shared = [](bool tied, const std::map<std::string, char>& tensors) {
    const Checkpoint checkpoint = checkpoint_of(tensors);
    Network network(checkpoint, {DType::bf16, DType::bf16});
    const TokenTables tables = token_tables(Scope(network) / "in", Scope(network) / "out", {2, 2, tied});
    EXPECT_EQ(network.facts().parameters, tables.embedding == tables.head.layer.weight ? 4 : 8);
    return tables.embedding == tables.head.layer.weight;
  };
  EXPECT_TRUE(shared(true, {{"in.weight", 1}}));
  EXPECT_TRUE(shared(true, {{"out.weight", 1}}));
  EXPECT_TRUE(shared(true, {{"in.weight", 1}, {"out.weight", 1}}));
  EXPECT_FALSE(shared(true, {{"in.weight", 1}, {"out.weight", 2}}));
  EXPECT_FALSE(shared(false, {{"in.weight", 1}, {"out.weight", 1}}));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "lacks out.weight", [&] { shared(false, {{"in.weight", 1}}); }));
}

Rotary rotary_of(const std::string& config, std::string_view layer_type = "full_attention") {
  return {Config::parse(config, "c"), {4, 1000, layer_type}};
}

TEST(Rotary, ReadsThetaForEachLayerType) {
  const std::string config =
      R"({"rope_theta": 16, "rope_parameters": {"full_attention": {"rope_theta": 64}, "sliding_attention": {}}})";
  EXPECT_THAT(rotary_of(config).frequencies(), ElementsAre(1, 0.125));
  EXPECT_THAT(rotary_of(config, "sliding_attention").frequencies(), ElementsAre(1, 0.25));
}

TEST(Rotary, ScalingExtendsTheContext) {
  const auto context = [](const std::string& scaling) {
    return rotary_of(R"({"rope_scaling": {)" + scaling + "}}").max_context();
  };
  EXPECT_EQ(context(""), 1000);
  EXPECT_EQ(context(R"("type": "linear", "factor": 2.5)"), 2500);
  EXPECT_EQ(context(R"("type": "dynamic", "factor": 2)"), 2000);
  EXPECT_EQ(context(R"("type": "yarn", "factor": 4, "original_max_position_embeddings": 800)"), 3200);
  EXPECT_EQ(context(R"("type": "yarn", "factor": 4, "original_max_position_embeddings": 200)"), 1000);
  EXPECT_EQ(context(R"("type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4)"), 1000);
}

TEST(Rotary, RefusesByName) {
  const std::tuple<ErrorCode, std::string, std::string> cases[] = {
      {ErrorCode::unsupported, R"({"rope_scaling": {"type": "mrope"}})", "c: rope_scaling.type is mrope"},
      {ErrorCode::unsupported, R"({"partial_rotary_factor": 0.5})", "c: partial_rotary_factor is 0.5"},
      {ErrorCode::unsupported, R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "rope_parameters.partial"},
      {ErrorCode::corrupt, R"({"rope_scaling": {"type": "linear"}})", "rope_scaling.factor should be a number"},
      {ErrorCode::corrupt, R"({"rope_parameters": {"sliding_attention": {}}})", "rope_parameters.full_attention"},
      {ErrorCode::corrupt, R"({"rope_theta": 0})", "rope_theta should be a number"},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(fails(std::get<0>(test), std::get<2>(test), [&] { rotary_of(std::get<1>(test)); }));
  }
}

}  // namespace
}  // namespace bolide::test
