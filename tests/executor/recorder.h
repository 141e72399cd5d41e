// An executor that writes down what each of its jobs is told.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "executor/executor.h"

namespace bolide {

struct Record {
  std::vector<Token> tokens;
  std::vector<float> logprobs;
  std::vector<std::vector<float>> logits;
  int cached_tokens = 0;
  RequestStats stats;
  std::optional<FinishReason> reason;
  std::optional<Error> error;
};

class Recorder {
 public:
  Recorder(Runner& runner, const ExecutorOptions& options)
      : executor(runner, options, [this](Report&& report) { note(std::move(report)); }) {}

  // Jobs are numbered from 0, refused ones included.
  RequestId submit(Job job) {
    std::unique_lock lock(mutex_);
    const RequestId id = job.id = records_.size();
    job.recipient = std::make_unique<Entry>(records_.emplace_back());
    lock.unlock();
    executor.submit(std::move(job));
    return id;
  }

  // The executor, which must be idle, sees all of them at once. Clears the prefix cache.
  void submit_together(std::vector<Job> jobs) {
    executor.borrow_runner([&](Runner&) {
      for (Job& job : jobs) submit(std::move(job));
    });
  }

  const Record& wait(RequestId id) {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return id < records_.size() && records_[id].reason; });
    return records_[id];
  }

  const Record& run(Job job) { return wait(submit(std::move(job))); }

 private:
  struct Entry final : Recipient {
    explicit Entry(Record& target) : record(target) {}
    Record& record;
  };

  void note(Report&& report) {
    const std::lock_guard lock(mutex_);
    for (const Result& result : report.results) {
      Record& record = static_cast<Entry*>(result.recipient)->record;
      record.tokens.push_back(result.token);
      record.logprobs.push_back(result.logprob);
      record.cached_tokens = result.cached_tokens;
      if (result.scores >= 0) record.logits.push_back(std::move(report.scores[result.scores].logits));
    }
    for (Ending& ending : report.endings) {
      Record& record = static_cast<Entry&>(*ending.recipient).record;
      record.stats = ending.stats;
      record.reason = ending.reason;
      record.error = std::move(ending.error);
    }
    ended_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable ended_;
  std::deque<Record> records_;

 public:
  Executor executor;  // Last, so that it stops first.
};

}  // namespace bolide
