// What the compiler makes of quantized weights and rounded inputs.
#include <gmock/gmock.h>

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "compiler/families.h"
#include "core/quantized.h"
#include "ops/linear.h"
#include "support/random_graph.h"
#ifdef BOLIDE_WITH_CUDA
#include "backends/cuda/cuda_backend.h"
#endif

namespace bolide::test {
namespace {

using testing::ElementsAre;

const AttentionOptions kLayer{.shape = {4, 2, 16, 0}};

// The names of the ops, from the one after the input's look-up on.
std::vector<std::string> ops_of(const RandomGraph& g, const Target& target = cpu::target()) {
  std::vector<std::string> names;
  const Program program = compile(g.graph, target, kLimits);
  for (const Node& node : program.graph.nodes) {
    names.push_back(node.op->name() + (node.as<Linear>() && node.has_input(Linear::x_scales) ? " of codes" : ""));
  }
  return {names.begin() + 2, names.end()};
}

RandomGraph graph_with(std::vector<Format> formats, std::optional<Rounding> rounding = std::nullopt) {
  RandomGraph g(DType::bf16, DType::f32);
  g.formats = std::move(formats);
  g.rounding = rounding;
  return g;
}

TEST(QuantizedFusion, MergesWeightsThatHaveACommonFormat) {
  const auto products = [](std::vector<Format> formats) {
    RandomGraph g = graph_with(std::move(formats));
    g.keep(g.attention(g.input(64), kLayer));
    return std::ranges::count(ops_of(g), "linear");
  };
  EXPECT_EQ(products({{Code::fp8, 0}}), 1);
  EXPECT_EQ(products({{Code::int4, 32, true}, {Code::int4, 32, true}, {Code::int6, 16}}), 1);
  EXPECT_EQ(products({{Code::int4, 32}, {Code::int4, 32}, {Code::fp4, 32}}), 3);
}

TEST(QuantizedFusion, KeepsAPlainWeightApartFromAQuantizedOne) {
  RandomGraph g = graph_with({});
  const ValueId x = g.input(64), activated = g.activate(Activation::silu, g.linear(x, 32));
  g.formats = {{Code::int8, 0}};
  g.keep(g.multiply(activated, g.linear(x, 32)));
  EXPECT_THAT(ops_of(g), ElementsAre("linear+activate", "linear", "multiply"));
}

TEST(QuantizedFusion, NormsWriteTheCodesThatAProductReads) {
  for (const auto& [kind, name] :
       {std::pair(Norm::rms, "rms_norm+quantize"), std::pair(Norm::layer, "layer_norm+quantize")}) {
    RandomGraph g = graph_with({{Code::int8, 0}}, Rounding{Code::int8});
    g.keep(g.linear(g.gate(g.norm(kind, g.input(64)), 32), 64));
    EXPECT_THAT(ops_of(g), ElementsAre(name, "linear+gate of codes", "quantize", "linear of codes"));
  }
}

#ifdef BOLIDE_WITH_CUDA
TEST(QuantizedFusion, GatesWriteCodesOfAFixedScale) {
  RandomGraph g(DType::bf16, DType::bf16);
  g.formats = {{Code::fp8, 0}};
  g.rounding = Rounding{Code::fp8, 0, 0.5f};
  g.keep(g.linear(g.gate(g.norm(Norm::rms, g.input(64)), 32), 64));
  EXPECT_THAT(ops_of(g, cuda::target()),
              ElementsAre("rms_norm+quantize", "linear+gate+quantize of codes", "linear of codes"));
}

TEST(QuantizedFusion, AttentionWritesCodesOfAFixedScale) {
  const auto graph_in = [](DType activations) {
    RandomGraph g(DType::bf16, activations);
    g.formats = {{Code::fp8, 0}};
    g.rounding = Rounding{Code::fp8, 0, 0.5f};
    g.keep(g.linear(g.attention(g.input(64), {.shape = {2, 1, 64, 0}}), 64));
    return g;
  };
  EXPECT_THAT(ops_of(graph_in(DType::bf16), cuda::target()), testing::Contains("attend+quantize"));
  EXPECT_THAT(ops_of(graph_in(DType::f32)), testing::Contains("attend"));
}
#endif

TEST(QuantizedFusion, LeavesWhatIsNeededElsewhereOrCannotBeFused) {
  RandomGraph kept = graph_with({{Code::int8, 0}});
  const ValueId rounded = kept.round(kept.input(64), {Code::int8});
  kept.keep(rounded);
  kept.keep(kept.linear(rounded, 32));
  EXPECT_THAT(ops_of(kept), ElementsAre("round", "linear"));

  RandomGraph heads = graph_with({{Code::int8, 0}}, Rounding{Code::int8});
  heads.keep(heads.linear(heads.norm(Norm::rms, heads.input(64), 16), 32));
  EXPECT_THAT(ops_of(heads), ElementsAre("rms_norm", "quantize", "linear of codes"));

  for (RandomGraph g :
       {graph_with({{Code::int8, 0}}, Rounding{Code::int8, 32}), graph_with({}, Rounding{Code::int8})}) {
    g.keep(g.linear(g.input(64), 32));
    EXPECT_THAT(ops_of(g), ElementsAre("round", "linear"));
  }
}

TEST(CpuTarget, QuantizedWeightsKeepAboutTheirSize) {
  constexpr int kRows = 256, kColumns = 1024;
  for (const auto& [format, bits] :
       {std::pair(Format{Code::int4, 32}, 4.5), std::pair(Format{Code::int4, 128, true}, 4.25),
        std::pair(Format{Code::int3, 16}, 4.0), std::pair(Format{Code::int5, 32, true}, 6.0),
        std::pair(Format{Code::fp8, 0}, 8.125)}) {
    RandomGraph g = graph_with({format});
    const ValueId table = g.table(kColumns, kRows);
    g.keep(g.logits(g.embed(table), table));
    const auto bytes = static_cast<double>(compile(g.graph, cpu::target(), kLimits).constant_bytes);
    EXPECT_NEAR(8 * bytes / (kRows * kColumns), bits, 0.05) << to_string(format);
  }
}

TEST(CpuTarget, PacksATiedTableIntoTwelveBitsIfAllowed) {
  RandomGraph g = graph_with({});
  const ValueId table = g.table(512, 128);
  g.keep(g.logits(g.embed(table), table));
  for (const bool allowed : {false, true}) {
    const Program program = compile(g.graph, cpu::target(), kLimits, {.twelve_bit_weights = allowed});
    EXPECT_NEAR(8 * static_cast<double>(program.constant_bytes) / (512 * 128), allowed ? 12 : 16, 0.15);
  }
}

}  // namespace
}  // namespace bolide::test
