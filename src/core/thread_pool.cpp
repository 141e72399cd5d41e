#include "core/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace bolide {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Spins long enough to bridge the gap between two loops of a step, then gives the core to whoever needs it.
void await_change(const std::atomic<int>& counter, int old) {
  constexpr std::chrono::microseconds kSpinTime{200};
  constexpr int kSpinsPerClockRead = 32;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      if (counter != old) return;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  counter.wait(old);
}

void signal_change(std::atomic<int>& counter) {
  ++counter;
  counter.notify_all();
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  constexpr int kMostThreads = 1024;
  if (threads < 1 || threads > kMostThreads) {
    fail(ErrorCode::invalid_argument, "threads must be from 1 to {}, found {}", kMostThreads, threads);
  }
  try {
    while (this->threads() < threads) workers_.emplace_back(&ThreadPool::work, this);
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::out_of_memory, "could start only {} of {} threads: {}", this->threads(), threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  signal_change(started_loops_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::cut_ranges(std::int64_t count, std::int64_t grain) {
  cuts_.assign(1, 0);
  for (std::int64_t left = count; left > 0;) {
    left -= std::min(left, std::max({left / (2 * threads() - 1), grain, std::int64_t{1}}));
    cuts_.push_back(count - left);
  }
}

void ThreadPool::run(std::int64_t count, const void* body, Invoke invoke) {
  if (count <= 1 || workers_.empty()) {
    for (std::int64_t item = 0; item < count; ++item) invoke(body, item);
    return;
  }
  const int finished = finished_loops_;
  count_ = count;
  body_ = body;
  invoke_ = invoke;
  unfinished_ = count;
  unclaimed_ = count;
  signal_change(started_loops_);
  run_unclaimed_items();
  await_change(finished_loops_, finished);
  if (failure_) {
    failed_.clear();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::run_unclaimed_items() {
  // The loop cannot end, nor another begin, before this thread has reported its items.
  std::int64_t done = 0;
  for (std::int64_t left; (left = unclaimed_--) > 0; ++done) {
    try {
      invoke_(body_, count_ - left);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0) signal_change(finished_loops_);
}

void ThreadPool::work() {
  for (int seen = started_loops_; !stopping_; seen = started_loops_) {
    run_unclaimed_items();
    await_change(started_loops_, seen);
  }
}

}  // namespace bolide
