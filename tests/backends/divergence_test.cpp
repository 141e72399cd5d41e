// The tools that the other tests trust: they must find what is wrong, and only that.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/devices.h"
#include "support/compare.h"
#include "support/random_graph.h"

namespace bolide::test {
namespace {

const Scenario kSteps{{{{0, 21}, {1, 3}}, {{0, 1}, {1, 1}}}};

Graph model_in(DType dtype, DType activations) {
  RandomGraph builder(dtype, activations);
  builder.model(72, 2, {.shape = {4, 2, 16, 0}, .rotate = true});
  return std::move(builder.graph);
}

TEST(Divergence, NamesTheFirstValueThatDiffers) {
  Graph changed = model_in(DType::f32, DType::f32);
  int norms = 0;
  std::string name;
  for (Node& node : changed.nodes) {
    if (!node.as<Norm>() || ++norms != 3) continue;
    node.op = std::make_shared<Norm>(Norm::rms, 0.2f);
    name = changed.value(node.outputs.front()).name;
  }
  const auto divergence = first_divergence(device_named("portable"), std::move(changed), device_named("reference"),
                                           model_in(DType::f32, DType::f32), kSteps, 1e-4);
  ASSERT_TRUE(divergence);
  EXPECT_EQ(divergence->value, name);
}

TEST(Mismatch, FindsOneWrongElementANanAndASmallBias) {
  const Matrix want{"x", 1000, {{0, 0}}, Random(1).normals(1000, 1)};
  EXPECT_EQ(mismatch(want, want, 0), "");
  for (const float wrong : {want.values[7] + 0.1f, NAN, INFINITY}) {
    Matrix got = want;
    got.values[7] = wrong;
    EXPECT_THAT(mismatch(got, want, 0.01), testing::HasSubstr("column 7: got"));
    EXPECT_NE(mismatch(want, got, 0.01), "");
  }
  Matrix biased = want;
  for (float& value : biased.values) value += 0.005f;
  EXPECT_NE(mismatch(biased, want, 0.01), "");
}

[[maybe_unused]] const bool divergence_registered = [] {
  for (const std::string device : {"portable", "cuda"}) {
    register_test("every_value_of_a_model", "f16_" + device, device, [](Device& opened) {
      const DType activations = opened.target().float32_activations ? DType::f32 : DType::f16;
      const auto divergence = first_divergence(opened, model_in(DType::f16, activations), device_named("reference"),
                                               model_in(DType::f16, DType::f32), kSteps, 64 * roundoff_of(DType::f16));
      if (divergence) FAIL() << divergence->details;
    });
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
