#include "core/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <ctime>
#include <latch>
#include <stdexcept>

#include "bolide/error.h"

namespace bolide {
namespace {

using namespace std::chrono_literals;

TEST(ThreadPool, RunsEveryItemOnceInLoopAfterLoop) {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 3000; ++loop) {
      std::vector<int> runs(loop % 23);
      pool.for_each(std::ssize(runs), [&](std::int64_t item) { ++runs[item]; });
      ASSERT_EQ(runs, std::vector(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, CoversEveryItemOnceWithRangesOfAtLeastTheGrain) {
  ThreadPool pool(3);
  for (const int count : {0, 1, 5, 64, 1001}) {
    for (const int grain : {0, 1, 7, 2000}) {
      std::vector<int> runs(count);
      pool.for_ranges(count, grain, [&](std::int64_t first, std::int64_t end) {
        EXPECT_TRUE(end - first >= std::max(grain, 1) || end == count);
        for (std::int64_t item = first; item < end; ++item) ++runs[item];
      });
      ASSERT_EQ(runs, std::vector(count, 1));
    }
  }
}

TEST(ThreadPool, SleepsWhenIdleAndWakesEveryThread) {
  ThreadPool pool(4);
  for (int round = 0; round < 2; ++round) {
    std::latch all_running(pool.threads());
    pool.for_each(pool.threads(), [&](std::int64_t) { all_running.arrive_and_wait(); });
    const std::clock_t start = std::clock();
    std::this_thread::sleep_for(100ms);
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
  }
}

TEST(ThreadPool, DoesNotWaitForThreadsThatHaveNoCore) {
  ThreadPool pool(8 * static_cast<int>(std::min(std::thread::hardware_concurrency(), 16u)));
  std::atomic<int> items = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int loop = 0; loop < 2000; ++loop) pool.for_each(4, [&](std::int64_t) { ++items; });
  EXPECT_EQ(items, 8000);
  // A barrier of spinning threads would take several time slices a loop: half a minute or more.
  EXPECT_LT(std::chrono::steady_clock::now() - start, 10s);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  std::atomic<int> items = 0;
  for (int round = 1; round <= 2; ++round) {
    EXPECT_THROW(pool.for_each(50, [](std::int64_t item) { std::vector<int>(9).at(item) = 0; }), std::out_of_range);
    pool.for_each(50, [&](std::int64_t) { ++items; });
    EXPECT_EQ(items, 50 * round);
  }
}

TEST(ThreadPool, RefusesAbsurdSizes) {
  for (const int threads : {0, -1, 1'000'000}) EXPECT_THROW(ThreadPool{threads}, Error);
}

}  // namespace
}  // namespace bolide
