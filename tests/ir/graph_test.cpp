#include "ir/graph.h"

#include "ops/linear.h"
#include "ops/pointwise.h"
#include "ops/rows.h"
#include "weights/fixtures.h"

namespace bolide::test {
namespace {

WeightPtr ones(const std::string& name, int rows, int columns) {
  return weight_from(name, {rows, columns}, std::vector<float>(rows * columns, 1));
}

class GraphTest : public testing::Test {
 protected:
  testing::AssertionResult verifying_fails(ErrorCode code, const std::string& part) const {
    return fails(code, part, [&] { graph.verify(); });
  }

  Graph graph;
  WeightPtr table = ones("table", 5, 3);
  ValueId tokens = graph.add(Expand(), {}, "step")[Expand::tokens];
  ValueId x = graph.add(Embed(DType::f32), {tokens, graph.constant(table)}, "x")[0];
  ValueId y = graph.add(Linear(DType::f32), {x, graph.constant(table), kNoValue}, "y")[0];
};

TEST_F(GraphTest, VerifiesAndPrints) {
  graph.results = {y};
  graph.verify();
  EXPECT_EQ(to_string(graph),
            "expand() -> (step: int32[rows], step:1: int32[rows], step:2: int32[rows])\n"
            "embed(step: int32[rows], table: float32[5, 3]) -> (x: float32[rows, 3])\n"
            "linear(x: float32[rows, 3], table: float32[5, 3]) -> (y: float32[rows, 5])\n");
  EXPECT_EQ(graph.nodes[1].input(Embed::table), graph.nodes[2].input(Linear::weight));
}

TEST_F(GraphTest, AnIllTypedNodeIsNamedAndNotAdded) {
  EXPECT_TRUE(fails(ErrorCode::invalid_argument,
                    "sum (add): input 1 should be float32[rows, 3], found float32[rows, 5]",
                    [&] { graph.add(Binary(Binary::add), {x, y}, "sum"); }));
  EXPECT_TRUE(
      fails(ErrorCode::invalid_argument, "input 1 is missing", [&] { graph.add(Linear(DType::f32), {x}, "z"); }));
  EXPECT_EQ(graph.nodes.size(), 3);
}

TEST_F(GraphTest, FindsAUseBeforeItsDefinition) {
  std::swap(graph.nodes[1], graph.nodes[2]);
  EXPECT_TRUE(verifying_fails(ErrorCode::internal, "x is used before it is defined"));
}

TEST_F(GraphTest, FindsAResultThatNothingDefines) {
  graph.results = {y};
  graph.nodes.pop_back();
  EXPECT_TRUE(verifying_fails(ErrorCode::internal, "y is used before it is defined"));
}

TEST_F(GraphTest, FindsASecondDefinition) {
  graph.nodes.push_back(graph.nodes[1]);
  EXPECT_TRUE(verifying_fails(ErrorCode::internal, "x is defined twice"));
}

TEST_F(GraphTest, FindsOutputsThatNoLongerSuitTheirInputs) {
  graph.nodes[2].inputs[Linear::weight] = graph.constant(ones("wider", 6, 3));
  EXPECT_TRUE(verifying_fails(ErrorCode::internal, "wrong types in linear("));
}

}  // namespace
}  // namespace bolide::test
