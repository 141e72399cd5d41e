// The one step loop, on its own thread. Every method may be called from any other thread.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "executor/job.h"
#include "executor/mask_feed.h"
#include "executor/scheduler.h"
#include "runtime/runner.h"

namespace bolide {

struct ExecutorOptions {
  // Steps in flight, up to Runner::kMaxStepsInFlight. With 2, the host prepares a step while the one before it runs.
  int depth = 1;
  bool share_prefixes = true;
  int resident_pages = std::numeric_limits<int>::max();  // See PoolOptions.
  std::int64_t host_cache_bytes = 0;
  Policies policies;
  // A job that finds this many waiting is refused, unless it outranks one by priority, which is then refused instead.
  std::int64_t max_waiting = 50'000;
  // Of all open jobs, since a queue of long prompts would fill the host's memory.
  std::int64_t max_prompt_tokens = std::int64_t{1} << 29;
};

class Executor {
 public:
  // Called on the executor's thread, about once a step, after stats() has caught up with the report.
  using Sink = std::function<void(Report&&)>;

  Executor(Runner& runner, const ExecutorOptions& options, Sink sink);
  ~Executor() { stop(); }

  // Fails if the job could never fit, the queue is full, the device has failed or the executor has stopped.
  void submit(Job job) { submit(std::span(&job, 1)); }
  // Takes all the samples of a request, or none.
  void submit(std::span<Job> jobs);
  // The longest output that a search has room for, if its beams share no more than the prompt. May be negative.
  std::int64_t room_for_beams(const Job& job) const;
  // A job, or a family.
  void cancel(RequestId id);
  // Says that some jobs' claims on adapters have been settled.
  void notice_adapters();
  EngineStats stats() const;
  std::vector<StepStats> recent_steps() const;
  // Lends out the runner between steps, and forgets what its cache held. Fails unless every job has ended.
  void borrow_runner(const std::function<void(Runner&)>& use);
  // Cancels every job, and returns when their endings have gone to the sink. For the executor's owner only.
  void stop();

 private:
  // The loop stands still from the one to the other, with no step in flight.
  struct Loan {
    std::promise<void> granted;
    std::future<void> returned;
  };

  struct Inbox {
    bool empty() const { return jobs.empty() && cancellations.empty() && loans.empty() && !has_adapters; }

    std::vector<Job> jobs;
    std::vector<RequestId> cancellations;
    std::vector<Loan> loans;
    bool has_adapters = false;
    int displacing = 0;  // Of the jobs.
  };

  double now() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count(); }
  void check_open() const;
  void check_search(const Job& job) const;
  void loop();
  // Returns false if the executor is to stop.
  bool read_inbox();
  void step();
  void submit_with_masks(Claims& claims);
  void retire();
  void drain();
  void give_up(const std::exception& cause);
  void update_stats();
  void send_report();

  Runner& runner_;
  const ExecutorOptions options_;
  const Sink sink_;
  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();

  // The loop's own, except during a loan.
  std::unique_ptr<HostTier> host_tier_;
  PageCopier copier_{runner_};
  RecordStore records_;
  Scheduler scheduler_;
  MaskFeed masks_{runner_};
  StepPlan plan_;
  std::array<Claims, Runner::kMaxStepsInFlight> claims_;
  std::int64_t submitted_ = 0;
  std::int64_t retired_ = 0;
  Inbox taken_;
  bool lacks_rows_ = false;  // No step is in flight, and none could be made.
  std::array<double, Runner::kMaxStepsInFlight> submitted_at_{};
  double retired_at_ = 0;
  double waited_ = 0;  // Since then, for work or for the device.

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  Inbox inbox_;
  EngineStats stats_;
  std::optional<int> lowest_priority_;
  std::deque<StepStats> recent_steps_;
  std::int64_t prompt_tokens_ = 0;
  std::optional<Error> failure_;  // Only the loop writes it.
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace bolide
