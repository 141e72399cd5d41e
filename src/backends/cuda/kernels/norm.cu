// Norm, Round and Quantize. A block takes one group of a row's columns, most often all of them, and holds it in
// registers if it can. An RMS norm and the search for a scale share one barrier; a mean and a bias each add another.
// Rounding alone, with a fixed scale or in small groups, needs no barrier and has a kernel of its own.
#include "backends/cuda/kernels/rows.h"
#include "backends/cuda/tile/rounding.cuh"
#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kRunLength = 8;
// Blocks spend much of their short lives not loading, so each sends for what a later one will read.
constexpr int kBytesAhead = 4 << 20;
// Adding it changes nothing, so the compiler leaves the addition out.
constexpr float kNoBias = -0.0f;

// Neighbouring elements, moved in units of 16 bytes.
template <class T>
struct alignas(16) Run {
  BOLIDE_DEVICE static Run load(const void* base, std::int64_t element) {
    return *reinterpret_cast<const Run*>(static_cast<const T*>(base) + element);
  }
  BOLIDE_DEVICE float at(int i) const { return quads[i / 4].at(i % 4); }

  Quad<T> quads[kRunLength / 4];
};

// Ties matter only in values that come straight from 16 bits.
template <class T, bool kMindsTies = true>
BOLIDE_DEVICE void store_run(const NormProblem& problem, std::int64_t element, float4 low, float4 high, float scale) {
  if (problem.rounds) {
    const Divisor divisor(scale);
    const auto codes_of = [&](float4 x) {
      return kMindsTies ? round_to_codes(problem.code, x, divisor) : nearest_codes(problem.code, x * divisor.inverse());
    };
    const uint2 codes{codes_of(low), codes_of(high)};
    if (problem.scales) {
      *reinterpret_cast<uint2*>(static_cast<std::uint8_t*>(problem.out) + element) = codes;
      return;
    }
    low = codes_as_floats(problem.code, codes.x) * scale;
    high = codes_as_floats(problem.code, codes.y) * scale;
  }
  *reinterpret_cast<Run<T>*>(static_cast<T*>(problem.out) + element) = {{Quad<T>::of(low), Quad<T>::of(high)}};
}

// The block's share of the problem.
struct Columns {
  BOLIDE_DEVICE explicit Columns(const NormProblem& problem) {
    if (problem.group < problem.width) {
      const unsigned groups = divide_up(problem.width, problem.group);
      row = blockIdx.x / groups;
      first_column = blockIdx.x % groups * problem.group;
    }
    count = min(problem.group, problem.width - first_column);
    first_element = std::int64_t{row} * problem.width + first_column;
  }

  unsigned row = blockIdx.x;
  int first_column = 0, count;
  std::int64_t first_element;
};

// Whole runs, in registers. Threads with fewer constants to hold take more runs.
template <class T, bool kGains, bool kBiases>
class HeldColumns : public Columns {
 public:
  static constexpr bool kMayNormalize = kGains, kMayAddBias = kBiases;
  static constexpr int kRuns = kBiases ? 1 : kGains ? 2 : 4;
  static constexpr int kPerThread = kRuns * kRunLength;

  BOLIDE_DEVICE explicit HeldColumns(const NormProblem& problem) : Columns(problem), problem_(problem) {
    for_each_run([&](int i, int column) {
      if constexpr (kGains) gains_[i] = Run<float>::load(problem.gain, column);
      if constexpr (kBiases) biases_[i] = problem.bias ? Run<float>::load(problem.bias, column) : Run<float>{};
    });
  }

  BOLIDE_DEVICE void load() {
    for_each_run([&](int i, int column) { x_[i] = Run<T>::load(problem_.x, first_element + column); });
    const std::int64_t ahead = first_element + kBytesAhead / sizeof(T);
    if (ahead + count > problem_.rows * problem_.width) return;
    for_each_run([&](int, int column) { prefetch(static_cast<const T*>(problem_.x) + ahead + column); });
  }

  // Calls `visit` with each element, its gain and its bias.
  template <class Visit>
  BOLIDE_DEVICE void for_each(Visit visit) const {
    for_each_run([&](int i, int) {
#pragma unroll
      for (int j = 0; j < kRunLength; ++j) apply(visit, i, j);
    });
  }

  template <class Map>
  BOLIDE_DEVICE void store(Map map, float scale) const {
    for_each_run([&](int i, int column) {
      const auto quad = [&](int j) {
        return float4{apply(map, i, j), apply(map, i, j + 1), apply(map, i, j + 2), apply(map, i, j + 3)};
      };
      store_run<T, !kGains>(problem_, first_element + column, quad(0), quad(4), scale);
    });
  }

 private:
  template <class Visit>
  BOLIDE_DEVICE void for_each_run(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      if (const int column = (threadIdx.x + i * blockDim.x) * kRunLength; column < count) visit(i, column);
    }
  }

  template <class Function>
  BOLIDE_DEVICE auto apply(Function function, int i, int j) const {
    return function(x_[i].at(j), kGains ? gains_[i].at(j) : 1, kBiases ? biases_[i].at(j) : kNoBias);
  }

  const NormProblem& problem_;
  Run<T> x_[kRuns];
  Run<float> gains_[kRuns], biases_[kRuns];
};

// Any number of columns at any alignment, read again in each pass.
template <class T>
class StreamedColumns : public Columns {
 public:
  static constexpr bool kMayNormalize = true, kMayAddBias = true;
  static constexpr int kPerThread = 4;

  BOLIDE_DEVICE explicit StreamedColumns(const NormProblem& problem) : Columns(problem), problem_(problem) {}

  BOLIDE_DEVICE void load() {}

  template <class Visit>
  BOLIDE_DEVICE void for_each(Visit visit) const {
#pragma unroll 2
    for (int column = threadIdx.x; column < count; column += blockDim.x) apply(visit, column);
  }

  template <class Map>
  BOLIDE_DEVICE void store(Map map, float scale) const {
#pragma unroll 1
    for (int column = threadIdx.x; column < count; column += blockDim.x) {
      const float value = apply(map, column);
      const std::uint32_t codes = round_to_codes(problem_.code, {value}, Divisor(scale));
      if (problem_.scales) {
        static_cast<std::uint8_t*>(problem_.out)[first_element + column] = codes;
      } else {
        static_cast<T*>(problem_.out)[first_element + column] =
            problem_.rounds ? codes_as_floats(problem_.code, codes).x * scale : value;
      }
    }
  }

 private:
  template <class Function>
  BOLIDE_DEVICE auto apply(Function function, int column) const {
    return function(float(static_cast<const T*>(problem_.x)[first_element + column]),
                    problem_.gain ? problem_.gain[column] : 1, problem_.bias ? problem_.bias[column] : kNoBias);
  }

  const NormProblem& problem_;
};

struct Totals {
  float sum, largest;
};

// Each pass has memory of its own, so that one barrier is enough.
template <int kPass>
BOLIDE_DEVICE Totals over_block(Totals own) {
  __shared__ Totals of_warps[kMostThreads / 32];
  const int lane = threadIdx.x % 32;
  own = {sum_lanes(own.sum), largest_of_lanes(own.largest)};
  if (lane == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  own = lane < blockDim.x / 32 ? of_warps[lane] : Totals{};
  return {sum_lanes(own.sum), largest_of_lanes(own.largest)};
}

template <class Source>
__global__ void __launch_bounds__(kMostThreads) norm(const __grid_constant__ NormProblem problem) {
  let_next_kernel_start();
  Source columns(problem);
  const bool normalizes = Source::kMayNormalize && problem.gain, adds_bias = Source::kMayAddBias && problem.bias;
  const bool finds_scale = problem.rounds && problem.scale == 0;
  wait_for_inputs();
  columns.load();

  float mean = 0, factor = 1, largest = 0;
  if (Source::kMayAddBias && normalizes && problem.subtract_mean) {
    columns.for_each([&](float x, float, float) { mean += x; });
    mean = over_block<0>({mean, 0}).sum / columns.count;
  }
  if (normalizes || finds_scale) {
    Totals totals{};
    if (normalizes) columns.for_each([&](float x, float, float) { totals.sum += (x - mean) * (x - mean); });
    if (finds_scale) {
      columns.for_each(
          [&](float x, float gain, float) { totals.largest = larger_magnitude(totals.largest, (x - mean) * gain); });
    }
    totals = over_block<1>(totals);
    if (normalizes) factor = rsqrtf(totals.sum / columns.count + problem.epsilon);
    largest = totals.largest * factor;
  }
  const auto result = [&](float x, float gain, float bias) { return (x - mean) * gain * factor + bias; };
  if (finds_scale && adds_bias) {
    largest = 0;
    columns.for_each(
        [&](float x, float gain, float bias) { largest = larger_magnitude(largest, result(x, gain, bias)); });
    largest = over_block<2>({0, largest}).largest;
  }
  const float scale = finds_scale ? scale_for_largest(problem.code, largest) : problem.scale;
  if (problem.scales && threadIdx.x == 0) problem.scales[columns.row] = scale;
  columns.store(result, scale);
}

// A thread takes one run. Unless the scale is fixed, the lanes that share a group are a power of two.
template <class T>
__global__ void round_runs(const __grid_constant__ NormProblem problem) {
  const std::int64_t run = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x, element = run * kRunLength;
  const bool exists = element < problem.rows * problem.width;
  begin_kernel();
  const Run<T> x = Run<T>::load(problem.x, exists ? element : 0);
  float scale = problem.scale;
  if (scale == 0) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) largest = larger_magnitude(largest, x.at(i));
    for (int bit = 1; bit < problem.group / kRunLength; bit *= 2)
      largest = larger_magnitude(largest, __shfl_xor_sync(kAllLanes, largest, bit));
    scale = scale_for_largest(problem.code, largest);
  } else if (problem.scales && run < problem.rows) {
    problem.scales[run] = scale;
  }
  if (exists) store_run<T>(problem, element, x.quads[0].floats(), x.quads[1].floats(), scale);
}

template <class T>
void launch_norm(Queue& queue, const NormProblem& problem) {
  const bool has_whole_runs = problem.width % kRunLength == 0 && problem.group % kRunLength == 0;
  const bool has_small_groups =
      !problem.scales && 32 * kRunLength % problem.group == 0 && problem.width % problem.group == 0;
  if (has_whole_runs && !problem.gain && (problem.scale != 0 || has_small_groups)) {
    constexpr int kThreads = 256;
    return queue.launch(round_runs<T>,
                        {.blocks = divide_up(problem.rows * problem.width, kThreads * kRunLength), .threads = kThreads},
                        problem);
  }
  const auto launch = [&]<class Source>() {
    queue.launch(norm<Source>,
                 {.blocks = problem.rows * divide_up(problem.width, problem.group),
                  .threads = min(kMostThreads, round_up(divide_up(problem.group, Source::kPerThread), 32))},
                 problem);
  };
  const auto hold_if_possible = [&]<class Held>() {
    has_whole_runs&& problem.group <= kMostThreads* Held::kPerThread ? launch.template operator()<Held>()
                                                                     : launch.template operator()<StreamedColumns<T>>();
  };
  if (problem.bias || problem.subtract_mean) return hold_if_possible.template operator()<HeldColumns<T, true, true>>();
  if (problem.gain) return hold_if_possible.template operator()<HeldColumns<T, true, false>>();
  hold_if_possible.template operator()<HeldColumns<T, false, false>>();
}

}  // namespace

void launch_problem(Queue& queue, const NormProblem& problem) {
  NormProblem cut = problem;
  if (cut.group == 0 || cut.group > problem.width) cut.group = problem.width;
  with_float_type(problem.dtype, [&](auto type) { launch_norm<decltype(type)>(queue, cut); });
}

}  // namespace bolide::cuda
