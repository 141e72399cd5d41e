// What the CPU devices promise beside right answers.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "backends/devices.h"
#include "bolide/error.h"
#include "compiler/compile.h"
#include "compiler/passes.h"
#include "support/random_graph.h"
#include "support/scenario.h"

namespace bolide::test {
namespace {

constexpr StepLimits kLimits{.rows = 8, .outputs = 8, .spans = 8, .pages = 8};

Graph qwen3_like(DType activations, int head_size = 16) {
  RandomGraph builder(DType::bf16, activations);
  builder.model(64, 1, {.shape = {4, 2, head_size, 0}, .rotate = true, .head_norms = true});
  return std::move(builder.graph);
}

TEST(ReferenceTarget, FusesNothing) {
  Graph graph = qwen3_like(DType::f32);
  remove_dead_nodes(graph);
  EXPECT_EQ(to_string(compile(graph, device_named("reference").target(), kLimits).graph), to_string(graph));
}

TEST(CpuTarget, RefusesNarrowActivationsAndHugeHeads) {
  EXPECT_NO_THROW(compile(qwen3_like(DType::f32, 256), cpu::target(), kLimits));
  EXPECT_THROW(compile(qwen3_like(DType::f32, 258), cpu::target(), kLimits), Error);
  EXPECT_THROW(compile(qwen3_like(DType::bf16), cpu::target(), kLimits), Error);
}

TEST(CpuDevice, KeepsUntouchedMemoryOutOfRam) {
  constexpr std::int64_t kBytes = 1 << 30;
  const Buffer buffer = device_named("portable").allocate(kBytes);
  buffer[kBytes / 2] = std::byte{1};
  std::vector<unsigned char> pages(kBytes / getpagesize());
  ASSERT_EQ(mincore(buffer.get(), kBytes, pages.data()), 0);
  EXPECT_LT(std::ranges::count_if(pages, [](unsigned char page) { return page & 1; }), std::ssize(pages) / 16);
}

TEST(CpuDevice, ReportsMemoryThatItCannotHave) {
  try {
    device_named("portable").allocate(std::int64_t{1} << 60);
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::out_of_memory);
  }
}

TEST(CpuDevice, MeasuresPlausibleCeilings) {
  const Ceilings ceilings = cpu::open_device()->ceilings(DType::bf16);
  EXPECT_TRUE(ceilings.bytes_per_second > 1e7 && ceilings.bytes_per_second < 1e13) << ceilings.bytes_per_second;
  EXPECT_TRUE(ceilings.flops_per_second > 1e7 && ceilings.flops_per_second < 1e15) << ceilings.flops_per_second;
}

// A clamp or a maximum that swallowed a NaN would turn a broken model's failure into wrong text.
void passes_on_overflow(Device& device, DType dtype) {
  RandomGraph builder(dtype, DType::f32);
  std::vector<float> table = Random(1).normals(2 * 32, 1);
  table.back() = INFINITY;
  const ValueId x = builder.embed(builder.graph.constant(converted(weight_from("table", {2, 32}, table), dtype)));
  const ValueId normed = builder.norm(Norm::rms, x);
  builder.keep(builder.attention(normed, {.shape = {1, 1, 16, 0}, .rotate = true}));
  for (const Activation activation : {Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu}) {
    builder.keep(builder.activate(activation, builder.linear(normed, 8)));
  }
  const Scenario second_overflows{.steps = {{{0, 1}, {1, 1}}}, .token = [](RowId row) { return row.sequence; }};
  const Trace trace = run(device, builder.graph, second_overflows);
  for (const Matrix& result : trace.steps.front()) {
    for (std::int64_t i = 0; i < 2 * result.width; ++i)
      ASSERT_EQ(std::isnan(result.values[i]), i >= result.width) << result.name;
  }
}

[[maybe_unused]] const bool cpu_device_registered = [] {
  for (const auto& [label, dtype] : kFloatTypes) {
    for (const cpu::InstructionSet set : cpu::instruction_sets()) {
      const std::string device(name_of(set));
      register_test("overflow_stays_in_its_row", label + ("_" + device), device,
                    [type = dtype](Device& opened) { passes_on_overflow(opened, type); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace bolide::test
