// Keeps detokenizing and callbacks off the step loop. Every job's recipient is a Stream. If the thread falls behind,
// it joins the tokens of several steps into one Output, and so catches up.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "executor/job.h"

namespace bolide {

class OutputThread {
 public:
  OutputThread() : thread_([this] { loop(); }) {}
  ~OutputThread() { stop(); }

  void post(Report&& report);
  bool is_current() const { return std::this_thread::get_id() == id_; }
  // Returns when all that was posted has been delivered.
  void stop();

 private:
  void loop();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Report> posted_;
  bool stopping_ = false;
  std::thread thread_;
  const std::thread::id id_ = thread_.get_id();
};

}  // namespace bolide
