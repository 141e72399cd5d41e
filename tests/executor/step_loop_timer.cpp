// Prints the processor time that the step loop takes for a step, on a device that does nothing.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <future>
#include <numeric>
#include <vector>

#include "executor/executor.h"
#include "executor/toy_model.h"

namespace bolide {
namespace {

double thread_microseconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
}

void measure(int streams, int requests, int prompt_length, int max_tokens, int pages = 1 << 16) {
  static constexpr Token kEndTokens[] = {1};
  constexpr std::size_t kSteps = 600, kRampSteps = 300;
  toy::Model model({.limits = {.rows = 8192, .outputs = streams, .spans = streams, .pages = 1 << 18},
                    .pages = pages,
                    .page_size = 64,
                    .computes = false});
  std::vector<double> times;
  std::promise<void> done;
  model.on_step = [&](const Step&) {
    times.push_back(thread_microseconds());
    if (times.size() == kSteps) done.set_value();
  };
  Executor executor(model.runner(), {.depth = 2}, [](Report&&) {});
  executor.borrow_runner([&](Runner&) {
    for (int id = 0; id < requests; ++id) {
      executor.submit({.id = RequestId(id),
                       .prompt = std::vector<Token>(prompt_length, id),
                       .max_tokens = max_tokens,
                       .end_tokens = kEndTokens});
    }
  });
  done.get_future().wait();
  executor.stop();

  std::adjacent_difference(times.begin(), times.end(), times.begin());
  const std::span steady = std::span(times).subspan(kRampSteps, kSteps - kRampSteps);
  fmt::print("{:>7} {:>8} {:>6}/{:<6} {:>9.1f} {:>9.1f}\n", streams, requests, prompt_length, max_tokens,
             std::reduce(steady.begin(), steady.end()) / static_cast<double>(steady.size()), std::ranges::max(steady));
}

}  // namespace
}  // namespace bolide

int main() {
  fmt::print("streams requests  input/output   mean us   most us\n");
  bolide::measure(1, 1, 128, 1000);
  bolide::measure(2000, 2000, 1000, 1000);
  bolide::measure(2000, 12'000, 128, 128);
  bolide::measure(2000, 50'000, 128, 128);
  bolide::measure(2000, 50'000, 256, 256, /*pages=*/14'000);  // The cache is full before the slots are.
}
