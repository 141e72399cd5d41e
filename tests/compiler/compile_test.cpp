// The compiler on targets that launch nothing.
#include "compiler/compile.h"

#include <random>

#include "compiler/families.h"
#include "ops/linear.h"
#include "ops/pointwise.h"
#include "ops/rows.h"

namespace bolide::test {
namespace {

struct IdleKernel final : Kernel {
  std::int64_t workspace_bytes(const StepLimits&) const override { return workspace; }
  std::int64_t opaque_bytes(const StepLimits&) const override { return 3000; }
  void launch(const Call&) const override {}

  std::int64_t workspace = 0;
};

std::unique_ptr<Kernel> run_anything(const Graph&, const Node& node) {
  auto kernel = std::make_unique<IdleKernel>();
  if (!node.outputs.empty()) kernel->workspace = node.outputs.front() % 3 * 5000;
  return kernel;
}

std::unique_ptr<Kernel> run_unfused_linears(const Graph& graph, const Node& node) {
  const bool fused = node.as<Linear>() && (has_epilogue(node) || node.has_input(Linear::squares));
  return fused ? nullptr : run_anything(graph, node);
}

constexpr Tactic kAnything[] = {{"anything", run_anything}}, kUnfusedLinears[] = {{"unfused", run_unfused_linears}};
constexpr Target kWilling{"willing", kAnything, 16}, kUnwilling{"unwilling", kUnfusedLinears, 16};

// Plays the launches on a map of who wrote each byte last. Every input and result must still be its value's own.
void expect_values_survive(const Program& program) {
  const Graph& graph = program.graph;
  std::vector<ValueId> writers(program.arena_bytes, kNoValue);
  const auto bytes_at = [&](const Place& place, std::int64_t bytes) {
    if (place.space != Place::arena || place.offset % 256 != 0 || place.offset + bytes > program.arena_bytes) {
      fail(ErrorCode::internal, "{} bytes at {} are not aligned within the arena", bytes, place.offset);
    }
    return std::span(writers).subspan(place.offset, bytes);
  };
  const auto bytes_of = [&](ValueId id, const Place& place) {
    const Type& type = graph.type(id);
    return bytes_at(place,
                    type.dtype == DType::opaque ? IdleKernel().opaque_bytes(kLimits) : type.bytes(kLimits.sizes()));
  };
  const auto expect_intact = [&](const std::vector<ValueId>& ids, const std::vector<Place>& places) {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == kNoValue || graph.value(ids[i]).weight) continue;
      const auto bytes = bytes_of(ids[i], places[i]);
      EXPECT_EQ(std::ranges::count(bytes, ids[i]), bytes.size()) << graph.value(ids[i]).name << " is overwritten";
    }
  };
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const Launch& launch = program.launches[i];
    for (std::size_t j = 0; j < node.outputs.size(); ++j) {
      std::ranges::fill(bytes_of(node.outputs[j], launch.outputs[j]), node.outputs[j]);
    }
    std::ranges::fill(bytes_at(launch.workspace, launch.kernel->workspace_bytes(kLimits)), kNoValue);
    expect_intact(node.inputs, launch.inputs);
    expect_intact(node.outputs, launch.outputs);
  }
  expect_intact(graph.results, program.results);
}

// Any value may be used again much later, twice by one node, or never.
Graph tangled_graph(int seed) {
  std::mt19937 random(seed);
  Graph graph;
  const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
    return graph.constant(weight_from("w", {rows, columns}, std::vector<float>(rows * columns, 1)));
  };
  const ValueId tokens = graph.add(Expand(), {}, "step")[Expand::tokens];
  std::vector<ValueId> values = graph.add(Embed(DType::f32), {tokens, matrix(3, 16)}, "x");
  const auto pick = [&] {
    return values[values.size() - 1 -
                  random() % (random() % 4 ? std::min<std::size_t>(3, values.size()) : values.size())];
  };
  for (int i = 0; i < 40; ++i) {
    const ValueId left = pick(), right = pick();
    const std::string name = fmt::format("value {}", i);
    if (graph.type(left) == graph.type(right) && random() % 4) {
      values.push_back(graph.add(Binary(random() % 2 ? Binary::add : Binary::multiply), {left, right}, name)[0]);
    } else if (random() % 3) {
      values.push_back(
          graph.add(Linear(DType::f32), {left, matrix(random() % 2 ? 16 : 56, graph.type(left).width())}, name)[0]);
    } else {
      values.push_back(graph.add(Activate(Activation::silu), {left}, name)[0]);
    }
    if (random() % 8 == 0 || i == 39) graph.results.push_back(values.back());
  }
  return graph;
}

TEST(MemoryPlan, LifetimesNeverOverlap) {
  for (const Target* target : {&kWilling, &kUnwilling}) {
    for (const char* family : {"gpt2", "llama", "mistral", "qwen2", "qwen3"}) {
      expect_values_survive(compile_family(family, *target));
    }
    for (int seed = 0; seed < 100; ++seed) expect_values_survive(compile(tangled_graph(seed), *target, kLimits));
  }
}

TEST(MemoryPlan, TheArenaDoesNotGrowWithDepth) {
  EXPECT_LE(compile_family("llama", kWilling, {.layers = 40}).arena_bytes,
            compile_family("llama", kWilling, {.layers = 2}).arena_bytes * 3 / 2);
}

TEST(MemoryPlan, ConstantsDoNotOverlap) {
  const Program program = compile_family("qwen2", kWilling);
  std::int64_t end = 0;
  for (const auto& [constant, offset] : program.constants) {
    EXPECT_GE(offset, end);
    end = offset + constant.bytes;
  }
  EXPECT_GT(end, 0);
  EXPECT_LE(end, program.constant_bytes);
}

TEST(Fusion, NeedsTheTargetsConsent) {
  EXPECT_THAT(launches_per_layer("llama", kWilling),
              testing::UnorderedElementsAre("linear+append_kv", "attend", "linear", "linear+gate", "linear"));
  EXPECT_THAT(launches_per_layer("llama", kUnwilling),
              testing::UnorderedElementsAre("rms_norm", "linear", "append_kv", "attend", "linear", "add", "rms_norm",
                                            "linear", "activate", "linear", "multiply", "linear", "add"));
}

TEST(Compile, NamesANodeThatTheTargetCannotRun) {
  EXPECT_TRUE(fails(ErrorCode::unsupported, "the empty back end cannot run expand(",
                    [] { compile_family("gpt2", {"empty", {}, 16}); }));
}

}  // namespace
}  // namespace bolide::test
