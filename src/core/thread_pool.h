// Parallel loops that start in well under a microsecond.
//
// Threads claim items one at a time, and a loop ends when its items do: it never waits for a thread that the system has
// not scheduled yet. Workers spin for a moment after each loop, then sleep.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace bolide {

class ThreadPool {
 public:
  // The thread that calls for_each() is one of the `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(item) for each item below `count`, starting them in order, and rethrows the first exception. One thread
  // at a time may call it, and not from a body.
  template <class Body>
  void for_each(std::int64_t count, const Body& body) {
    run(count, &body, [](const void* erased, std::int64_t item) { (*static_cast<const Body*>(erased))(item); });
  }

  // Calls body(first, end) on ranges that cover `count` items, each but the last of `grain` items or more. They start
  // long, so that a thread reads memory in long runs, and end short, so that the threads finish together.
  template <class Body>
  void for_ranges(std::int64_t count, std::int64_t grain, const Body& body) {
    cut_ranges(count, grain);
    for_each(std::ssize(cuts_) - 1, [&](std::int64_t range) { body(cuts_[range], cuts_[range + 1]); });
  }

 private:
  using Invoke = void (*)(const void* body, std::int64_t item);
  static constexpr int kCacheLine = 64;

  void cut_ranges(std::int64_t count, std::int64_t grain);
  void run(std::int64_t count, const void* body, Invoke invoke);
  void run_unclaimed_items();
  void work();
  void stop();

  // A thread reads the loop only once it holds one of its items, so a late thread cannot see a stale one.
  alignas(kCacheLine) std::atomic<std::int64_t> unclaimed_ = 0;  // Goes below 0 as threads find nothing left.
  std::int64_t count_ = 0;
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;

  alignas(kCacheLine) std::atomic<std::int64_t> unfinished_ = 0;
  std::atomic_flag failed_;
  std::exception_ptr failure_;

  // Counters to sleep on.
  alignas(kCacheLine) std::atomic<int> started_loops_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(kCacheLine) std::atomic<int> finished_loops_ = 0;

  std::vector<std::thread> workers_;
  std::vector<std::int64_t> cuts_;
};

}  // namespace bolide
