// Times every tiling of the wide linear kernel beside the one that the cost model chooses, and checks that they agree.
// Launches are chained in a graph over enough copies of the weight to defeat L2.
//
//   linear_tilings ENCODING,... ROWS,... KIND:OUTxIN...
//
// An ENCODING is bf16, twelve, fp8, int8 (both with inputs of the same codes), w8 or w4. A KIND is plain, logits, gate,
// residual or append.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <sstream>
#include <vector>

#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/device.h"
#include "backends/cuda/packing.h"
#include "backends/cuda/tactics/linear_tiling.h"
#include "core/error.h"
#include "weights/quantized/nearest.h"

namespace bolide::cuda {
namespace {

constexpr std::int64_t kPoolBytes = std::int64_t{2} << 30, kCompared = 1 << 16;
constexpr int kHeadSize = 128, kKvHeads = 8, kDistinctRows = 64;

std::vector<std::string> split(const std::string& text, char separator) {
  std::istringstream stream(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<float> normal_values(std::int64_t count, float mean, float deviation) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

class Bench {
 public:
  Bench() {
    constexpr std::int64_t kCount = 250'007;
    const std::vector<float> values = normal_values(kCount, 0, 1);
    convert(values.data(), DType::f32, staging_.get(), DType::bf16, kCount);
    halves_ = repeated(2 * kCount);
    for (const Code code : {Code::fp8, Code::int8}) {
      std::ranges::transform(values, staging_.get(),
                             [&](float x) { return std::byte{code_of(code, x * reach_of(code) / 4)}; });
      codes_[code] = repeated(kCount);
    }
    std::memcpy(staging_.get(), normal_values(kCount, 0.5F, 0.01F).data(), 4 * kCount);
    floats_ = repeated(4 * kCount);
    auto* entries = reinterpret_cast<std::int32_t*>(staging_.get());
    std::iota(entries, entries + kCount, 0);
    entries_ = repeated(4 * kCount);
  }

  void load(const std::string& encoding, int features, int depth) {
    const std::map<std::string, std::pair<Encoding, std::optional<Format>>> known = {
        {"bf16", {Encoding::none, {}}},
        {"twelve", {Encoding::twelve_bits, {}}},
        {"fp8", {Encoding::fp8_product, Format{Code::fp8}}},
        {"int8", {Encoding::int8_product, Format{Code::int8}}},
        {"w8", {Encoding::int8, Format{Code::int8}}},
        {"w4", {Encoding::int4, Format{Code::int4, 128, true}}}};
    if (!known.contains(encoding)) fail(ErrorCode::invalid_argument, "unknown encoding {}", encoding);
    const auto& [kind, format] = known.at(encoding);
    WeightPtr rows = converted(
        weight_from("rows", {kDistinctRows, depth}, normal_values(std::int64_t{kDistinctRows} * depth, 0, 0.02F)),
        DType::bf16);
    if (format) rows = rounded_to_nearest(rows, *format);
    const PlacedConstant placed{
        in_strips(join_rows("weight", std::vector<RowRun>(features / kDistinctRows, {rows, 0, kDistinctRows})), kind)};
    device_->load({&placed, 1}, weights_.get());
    weight_bytes_ = round_up(placed.constant.bytes, 256);
    repeat(weights_.get(), weight_bytes_);
    layout_ = *layout_of(placed.constant);
  }

  void sweep(const std::string& label, const std::string& kind, int features, int depth, int rows) {
    const LinearProblem problem = problem_of(kind, features, depth, rows);
    const LinearTiling chosen = choose_tiling(problem, queue().multiprocessors(), /*deterministic=*/false);
    const std::vector<float> expected = result_of(problem, chosen);
    std::vector<std::pair<double, std::string>> results;
    double chosen_time = 0;
    for (const LinearTiling& tiling : possible_tilings(problem, queue().multiprocessors())) {
      const bool is_chosen = name_of(tiling) == name_of(chosen);
      if (!is_chosen && tiling.tokens * tiling.shape.groups < std::min(rows / 4, 384)) continue;
      const double error = relative_error(result_of(problem, tiling), expected), time = seconds(problem, tiling);
      if (is_chosen) chosen_time = time;
      // Only the split of the depth may change any bits.
      const bool is_right = error <= (tiling.splits == chosen.splits ? 0 : 2e-2);
      results.emplace_back(time, name_of(tiling) + (is_right ? "" : fmt::format("(WRONG:{:.1e})", error)));
      all_right_ &= is_right;
    }
    std::ranges::sort(results);
    fmt::print("{} {}:{}x{} rows {}: chose {} {:.1f} us, {:.2f} TB/s, {:.0f} TFLOP/s, {:.2f}x the best |", label, kind,
               features, depth, rows, name_of(chosen), chosen_time * 1e6,
               static_cast<double>(weight_bytes_) / chosen_time / 1e12, 2e-12 * features * depth * rows / chosen_time,
               chosen_time / results.front().first);
    for (const auto& [time, name] : results) fmt::print(" {} {:.1f}", name, time * 1e6);
    fmt::print("\n");
    std::fflush(stdout);
  }

  bool all_right() const { return all_right_; }

 private:
  CudaDevice& device() const { return static_cast<CudaDevice&>(*device_); }
  Queue& queue() const { return device().queue(); }

  static std::string name_of(const LinearTiling& tiling) {
    return fmt::format("t{}g{}{}b{}", tiling.tokens, tiling.shape.groups,
                       tiling.paired ? "p" : fmt::format("s{}", tiling.splits), tiling.blocks);
  }

  // Fills a pool with copies of its first bytes.
  void repeat(std::byte* pool, std::int64_t filled) {
    for (; filled < kPoolBytes; filled *= 2) device_->copy(pool + filled, pool, std::min(filled, kPoolBytes - filled));
    queue().synchronize();
  }

  Buffer repeated(std::int64_t staged_bytes) {
    Buffer pool = device_->allocate(kPoolBytes);
    device_->copy(pool.get(), staging_.get(), staged_bytes);
    repeat(pool.get(), staged_bytes);
    return pool;
  }

  LinearProblem problem_of(const std::string& kind, int features, int depth, int rows) const {
    const auto* floats = reinterpret_cast<const float*>(floats_.get());
    const bool of_codes = multiplies_codes(layout_.encoding);
    LinearProblem problem{.dtype = DType::bf16,
                          .rows = rows,
                          .readable_rows = 2 * rows + 256,
                          .features = features,
                          .depth = depth,
                          .layout = layout_,
                          .x = of_codes
                                   ? codes_.at(layout_.encoding == Encoding::fp8_product ? Code::fp8 : Code::int8).get()
                                   : halves_.get(),
                          .weight = weights_.get(),
                          .overflow = device().overflow_rows_of(weights_.get()),
                          .x_scales = of_codes ? floats : nullptr,
                          .squares = of_codes || kind == "residual" ? nullptr : floats,
                          .gain_factor = 1,
                          .y = out_.get(),
                          .float32_result = kind == "logits"};
    if (kind == "gate") {
      problem.epilogue = Epilogue::gate;
      problem.activation = Activation::silu;
      problem.pairing = {features};
    } else if (kind == "residual") {
      problem.epilogue = Epilogue::residual;
      problem.residual = halves_.get() + kPoolBytes / 2;
      problem.next_gain = of_codes ? nullptr : floats;
      problem.next_scaled = out_.get() + kPoolBytes / 2;
      problem.next_squares = reinterpret_cast<float*>(out_.get() + kPoolBytes * 3 / 4);
    } else if (kind == "append") {
      problem.epilogue = Epilogue::append;
      problem.pairing = {kHeadSize};
      problem.entries = reinterpret_cast<const std::int32_t*>(entries_.get());
      problem.rotations = floats;
      problem.cache = {out_.get() + kPoolBytes / 2, kKvHeads, kHeadSize, of_codes ? Storage::fp8 : Storage::floats};
    } else if (kind != "plain" && kind != "logits") {
      fail(ErrorCode::invalid_argument, "unknown kind {}", kind);
    }
    return problem;
  }

  // Runs from all over the result, which are overwritten first so that each launch must write them anew.
  std::vector<float> result_of(const LinearProblem& problem, const LinearTiling& tiling) {
    constexpr int kRuns = 8;
    const int width = problem.epilogue == Epilogue::gate     ? problem.features / 2
                      : problem.epilogue == Epilogue::append ? problem.features - 2 * kKvHeads * kHeadSize
                                                             : problem.features;
    const DType dtype = problem.float32_result ? DType::f32 : DType::bf16;
    const std::int64_t all = std::int64_t{problem.rows} * width, run = std::min(all, kCompared) / kRuns,
                       run_bytes = run * size_of(dtype);
    const auto place = [&](int i) { return out_.get() + (all - run) * i / (kRuns - 1) * size_of(dtype); };
    for (int i = 0; i < kRuns; ++i) device_->copy(place(i), floats_.get(), run_bytes);
    launch_wide_linear(queue(), wide_parameters(problem, tiling));
    for (int i = 0; i < kRuns; ++i) device_->copy(staging_.get() + i * run_bytes, place(i), run_bytes);
    queue().synchronize();
    std::vector<float> values(kRuns * run);
    convert(staging_.get(), dtype, values.data(), DType::f32, std::ssize(values));
    return values;
  }

  static double relative_error(const std::vector<float>& found, const std::vector<float>& expected) {
    double error = 0, norm = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      error += std::pow(double{found[i]} - expected[i], 2);
      norm += std::pow(double{expected[i]}, 2);
    }
    return std::sqrt(error / norm);
  }

  double seconds(LinearProblem problem, const LinearTiling& tiling) {
    const double flops = 2.0 * problem.features * problem.depth * std::max(problem.rows, 256);
    const int launches = std::clamp(static_cast<int>(3e11 / flops), 2, 12);
    const auto chain = [&] {
      for (int i = 0; i < launches; ++i) {
        problem.weight = weights_.get() + i % (kPoolBytes / weight_bytes_) * weight_bytes_;
        launch_wide_linear(queue(), wide_parameters(problem, tiling));
      }
    };
    std::vector<std::unique_ptr<Event>> marks(3);
    for (auto& mark : marks) {
      device_->run({1, 1}, chain);
      mark = device_->make_event(/*timed=*/true);
      mark->record();
    }
    device_->forget_recordings();
    return marks.back()->seconds_since(*marks.front()) / static_cast<double>((marks.size() - 1) * launches);
  }

  std::unique_ptr<Device> device_ = open_device();
  Buffer staging_ = device_->allocate_staging(8 << 20), out_ = device_->allocate(kPoolBytes),
         weights_ = device_->allocate(kPoolBytes);
  Buffer halves_, floats_, entries_;
  std::map<Code, Buffer> codes_;
  WeightLayout layout_{};
  std::int64_t weight_bytes_ = 0;
  bool all_right_ = true;
};

int run(const std::vector<std::string>& arguments) {
  Bench bench;
  for (const std::string& encoding : split(arguments.at(0), ',')) {
    for (std::size_t i = 2; i < arguments.size(); ++i) {
      const std::vector<std::string> parts = split(arguments[i], ':'), sizes = split(parts.at(1), 'x');
      const int features = std::stoi(sizes.at(0)), depth = std::stoi(sizes.at(1));
      bench.load(encoding, features, depth);
      for (const std::string& rows : split(arguments[1], ','))
        bench.sweep(encoding, parts[0], features, depth, std::stoi(rows));
    }
  }
  return bench.all_right() ? 0 : 1;
}

}  // namespace
}  // namespace bolide::cuda

int main(int count, char** arguments) try {
  return bolide::cuda::run({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
