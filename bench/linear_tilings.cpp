// Checks every tiling of the wide linear kernel against the plain kernel, then times it beside the one that the cost
// model chooses. Launches are chained in a graph over enough copies of the weight to defeat L2.
//
//   linear_tilings ROWS,ROWS,... KIND:OUTxIN...     KIND is plain, gate, residual or append
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <sstream>
#include <vector>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/tactics/linear_tiling.h"
#include "core/error.h"

namespace bolide::cuda {
namespace {

constexpr std::int64_t kPoolBytes = std::int64_t{3} << 30;
constexpr int kHeadSize = 128, kKvHeads = 8;

class Bench {
 public:
  Bench() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 0.02F);
    std::vector<float> values(1'000'003);
    std::ranges::generate(values, [&] { return normal(random); });
    halves_ = repeated(values, DType::bf16);
    std::ranges::transform(values, values.begin(), [](float x) { return 1 + x; });
    floats_ = repeated(values, DType::f32);
    std::vector<std::int32_t> entries(1 << 16);
    std::ranges::generate(entries, [next = 0]() mutable { return next++; });
    std::memcpy(staging_.get(), entries.data(), entries.size() * 4);
    device_->copy(entries_.get(), staging_.get(), std::ssize(entries) * 4);
    queue().synchronize();
  }

  void sweep(const std::string& kind, int features, int depth, int rows) {
    LinearProblem problem = problem_of(kind, features, depth, rows);
    launch_plain_linear(queue(), problem);
    const std::vector<float> expected = take_result(problem);

    const LinearTiling chosen = choose_tiling(problem, queue().multiprocessors());
    std::vector<std::pair<double, std::string>> results;
    double chosen_time = 0;
    for (const LinearTiling& tiling : possible_tilings(problem, queue().multiprocessors())) {
      if (rows >= 1024 && tiling.shape.tokens < 128) continue;
      launch_wide_linear(queue(), wide_parameters(problem, tiling));
      const double error = relative_error(take_result(problem), expected), time = seconds(problem, tiling);
      if (name_of(tiling) == name_of(chosen)) chosen_time = time;
      results.emplace_back(time, name_of(tiling) + (error < 5e-3 ? "" : fmt::format("(WRONG {:.1e})", error)));
      all_right_ &= error < 5e-3;
    }
    std::ranges::sort(results);
    const double weights = 1.0 * features * depth;
    fmt::print("{}:{}x{} rows {}: chose {} {:.1f} us, {:.2f} TB/s, {:.0f} TFLOP/s, {:.2f}x the best |", kind, features,
               depth, rows, name_of(chosen), chosen_time * 1e6, 2 * weights / chosen_time / 1e12,
               2 * weights * rows / chosen_time / 1e12, chosen_time / results.front().first);
    for (const auto& [time, name] : results) fmt::print(" {} {:.1f}", name, time * 1e6);
    fmt::print("\n");
    std::fflush(stdout);
  }

  bool all_right() const { return all_right_; }

 private:
  Queue& queue() { return static_cast<CudaDevice&>(*device_).queue(); }

  static std::string name_of(const LinearTiling& tiling) {
    return fmt::format("t{}g{}{}", tiling.shape.tokens, tiling.shape.groups,
                       tiling.paired ? "p" : fmt::format("s{}", tiling.splits));
  }

  Buffer repeated(const std::vector<float>& values, DType dtype) {
    Buffer pool = device_->allocate(kPoolBytes);
    std::int64_t filled = std::ssize(values) * size_of(dtype);
    convert(values.data(), DType::f32, staging_.get(), dtype, std::ssize(values));
    device_->copy(pool.get(), staging_.get(), filled);
    for (; filled < kPoolBytes; filled *= 2)
      device_->copy(pool.get() + filled, pool.get(), std::min(filled, kPoolBytes - filled));
    queue().synchronize();
    return pool;
  }

  LinearProblem problem_of(const std::string& kind, int features, int depth, int rows) const {
    const auto* floats = reinterpret_cast<const float*>(floats_.get());
    LinearProblem problem{
        .dtype = DType::bf16,
        .rows = rows,
        .features = features,
        .depth = depth,
        .layout = {Encoding::none, divide_up(depth, kSlabColumns), blocks_in_slab(Encoding::none) * kBlockBytes},
        .x = halves_.get() + kPoolBytes * 3 / 4,
        .weight = halves_.get(),
        .gain_factor = 1,
        .y = out_.get()};
    if (kind == "gate") {
      problem.epilogue = Epilogue::gate;
      problem.activation = Activation::silu;
      problem.pairing = {features};
    } else if (kind == "residual") {
      problem.epilogue = Epilogue::residual;
      problem.residual = halves_.get() + kPoolBytes * 7 / 8;
      problem.next_gain = floats;
      problem.next_scaled = out_.get() + kPoolBytes / 2;
      problem.next_squares = reinterpret_cast<float*>(out_.get() + kPoolBytes * 3 / 4);
    } else if (kind == "append") {
      problem.epilogue = Epilogue::append;
      problem.pairing = {kHeadSize};
      problem.entries = reinterpret_cast<const std::int32_t*>(entries_.get());
      problem.rotations = floats;
      problem.cache = {out_.get() + kPoolBytes / 2, kKvHeads, kHeadSize};
    } else if (kind != "plain") {
      fail(ErrorCode::invalid_argument, "unknown kind {}", kind);
    }
    return problem;
  }

  // The end of the result, which is then overwritten so that the next launch must write it again.
  std::vector<float> take_result(const LinearProblem& problem) {
    const int width = problem.epilogue == Epilogue::gate     ? problem.features / 2
                      : problem.epilogue == Epilogue::append ? problem.features - 2 * kKvHeads * kHeadSize
                                                             : problem.features;
    const std::int64_t all = std::int64_t{problem.rows} * width;
    std::vector<float> values(std::min<std::int64_t>(all, 1 << 20));
    std::byte* first = out_.get() + 2 * (all - std::ssize(values));
    device_->copy(staging_.get(), first, 2 * std::ssize(values));
    device_->copy(first, halves_.get(), 2 * std::ssize(values));
    queue().synchronize();
    convert(staging_.get(), DType::bf16, values.data(), DType::f32, std::ssize(values));
    return values;
  }

  static double relative_error(const std::vector<float>& found, const std::vector<float>& expected) {
    double error = 0, norm = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      error += (found[i] - expected[i]) * (found[i] - expected[i]);
      norm += expected[i] * expected[i];
    }
    return std::sqrt(error / norm);
  }

  double seconds(LinearProblem problem, const LinearTiling& tiling) {
    const std::int64_t bytes = problem.strips() * problem.layout.strip_bytes();
    const int launches = problem.rows >= 1024 || bytes > 500'000'000 ? 4 : 16;
    if (problem.epilogue != Epilogue::residual) problem.squares = reinterpret_cast<const float*>(floats_.get());
    const auto chain = [&] {
      for (int i = 0; i < launches; ++i) {
        problem.weight = halves_.get() + i % (kPoolBytes * 3 / 4 / bytes) * bytes;
        launch_wide_linear(queue(), wide_parameters(problem, tiling));
      }
    };
    std::vector<std::unique_ptr<Event>> marks(4);
    for (auto& mark : marks) {
      device_->run({1, 1}, chain);
      mark = device_->make_event(/*timed=*/true);
      mark->record();
    }
    device_->forget_recordings();
    return marks.back()->seconds_since(*marks.front()) / static_cast<double>((marks.size() - 1) * launches);
  }

  std::unique_ptr<Device> device_ = open_device();
  Buffer staging_ = device_->allocate_staging(8 << 20), entries_ = device_->allocate(4 << 16),
         out_ = device_->allocate(kPoolBytes);
  Buffer halves_, floats_;
  bool all_right_ = true;
};

}  // namespace
}  // namespace bolide::cuda

int main(int count, char** arguments) try {
  bolide::cuda::Bench bench;
  for (int i = 2; i < count; ++i) {
    std::istringstream shape(arguments[i]), rows(arguments[1]);
    std::string kind;
    int features = 0, depth = 0;
    char separator = 0;
    std::getline(shape, kind, ':') >> features >> separator >> depth;
    for (std::string size; std::getline(rows, size, ',');) bench.sweep(kind, features, depth, std::stoi(size));
  }
  return bench.all_right() ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
