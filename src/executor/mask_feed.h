// Computes a step's masks on worker threads while its body runs, and brings them to the sampler. It has no threads and
// no memory until the first step that needs a mask.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "executor/guide.h"
#include "runtime/runner.h"

namespace bolide {

class MaskFeed {
 public:
  explicit MaskFeed(Runner& runner) : runner_(runner) {}
  ~MaskFeed();

  // Before the body is submitted: tells the choices where their masks will be, and starts on those whose tokens are in.
  void prepare(std::span<GuidedChoice> guided, StepPlan& plan);
  // After the step before has been committed: starts on the others.
  void start(std::span<GuidedChoice> guided);
  // Queues the copy of the masks. Those that are not there soon after the body has run are left out. The body
  // is expected to run for `seconds_left` more.
  void deliver(std::span<GuidedChoice> guided, const StepPlan& plan, double seconds_left);

 private:
  // Returns whether a worker still has one.
  bool collect(std::span<GuidedChoice> guided);
  void work();

  Runner& runner_;
  std::size_t row_bytes_ = 0;
  Buffer staging_, masks_;  // A row for each guided choice.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Guide>> queue_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace bolide
