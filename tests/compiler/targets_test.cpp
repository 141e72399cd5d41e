// What the real targets make of each family, so that a lost fusion or a doubled weight fails without a GPU.
#include "backends/cpu/cpu_backend.h"
#include "compiler/families.h"
#ifdef BOLIDE_WITH_CUDA
#include "backends/cuda/cuda_backend.h"
#endif

namespace bolide::test {
namespace {

using LaunchCounts = std::initializer_list<std::pair<const char*, std::size_t>>;

void expect_launches(const Target& target, DType dtype, LaunchCounts counts) {
  for (const auto& [family, count] : counts) {
    for (const int head_size : {64, 128}) {
      EXPECT_THAT(launches_per_layer(family, target, {.head_size = head_size, .dtype = dtype}), testing::SizeIs(count))
          << family << " in " << name_of(dtype) << " with heads of " << head_size;
    }
  }
}

void expect_one_copy_of_tied_tables(const Target& target) {
  constexpr std::int64_t kTableBytes = 1000 * 256 * 2;
  for (const char* family : {"gpt2", "llama"}) {
    const auto bytes = [&](bool tied) { return compile_family(family, target, {.tied = tied}).constant_bytes; };
    EXPECT_GE(bytes(false) - bytes(true), kTableBytes) << family;
  }
}

TEST(CpuTarget, LaunchesPerLayer) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    expect_launches(cpu::target(), dtype, {{"llama", 8}, {"mistral", 8}, {"qwen2", 8}, {"qwen3", 8}, {"gpt2", 8}});
  }
}

TEST(CpuTarget, TiedTablesShareOneCopy) { expect_one_copy_of_tied_tables(cpu::target()); }

#ifdef BOLIDE_WITH_CUDA
TEST(CudaTarget, LaunchesPerLayer) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    expect_launches(cuda::target(), dtype, {{"llama", 5}, {"mistral", 5}, {"qwen2", 5}, {"qwen3", 6}, {"gpt2", 7}});
  }
}

TEST(CudaTarget, TiedTablesShareOneCopy) { expect_one_copy_of_tied_tables(cuda::target()); }
#endif

}  // namespace
}  // namespace bolide::test
