#include "executor/executor.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/log.h"

namespace bolide {

Executor::Executor(Runner& runner, const ExecutorOptions& options, Sink sink)
    : runner_(runner),
      options_(options),
      sink_(std::move(sink)),
      scheduler_(runner.program().limits, {.pages = static_cast<int>(runner.pages()),
                                           .page_size = runner.program().page_size,
                                           .share_prefixes = options.share_prefixes,
                                           .resident_pages = options.resident_pages}),
      thread_([this] { loop(); }) {}

void Executor::check_open() const {
  if (failure_) throw *failure_;
  if (stopping_) fail(ErrorCode::overloaded, "the engine is shutting down");
}

void Executor::submit(Job job) {
  const Program& program = runner_.program();
  const std::int64_t capacity = std::min<std::int64_t>(runner_.pages(), program.limits.pages) * program.page_size;
  if (const std::int64_t length = std::ssize(job.prompt) + job.max_tokens; length > capacity) {
    fail(ErrorCode::context_overflow, "the request needs {} tokens, but the KV cache can give one request only {}",
         length, capacity);
  }
  {
    const std::lock_guard lock(mutex_);
    check_open();
    if (stats_.waiting + std::ssize(inbox_.jobs) >= options_.max_waiting) {
      fail(ErrorCode::overloaded, "the queue is full: {} requests are waiting", options_.max_waiting);
    }
    if (prompt_tokens_ >= options_.max_prompt_tokens) {
      fail(ErrorCode::overloaded, "the queue is full: its prompts have {} tokens, and the limit is {}", prompt_tokens_,
           options_.max_prompt_tokens);
    }
    prompt_tokens_ += std::ssize(job.prompt);
    inbox_.jobs.push_back(std::move(job));
  }
  wake_.notify_one();
}

void Executor::cancel(RequestId id) {
  {
    const std::lock_guard lock(mutex_);
    inbox_.cancellations.push_back(id);
  }
  wake_.notify_one();
}

EngineStats Executor::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = stats_;
  stats.waiting += std::ssize(inbox_.jobs);
  stats.failed = failure_.has_value();
  return stats;
}

void Executor::borrow_runner(const std::function<void(Runner&)>& use) {
  std::promise<void> returned;  // Its destructor resumes the loop, however this function ends.
  Loan loan{.returned = returned.get_future()};
  const std::future<void> granted = loan.granted.get_future();
  {
    const std::lock_guard lock(mutex_);
    check_open();
    inbox_.loans.push_back(std::move(loan));
  }
  wake_.notify_one();
  granted.wait();

  if (failure_) throw *failure_;
  if (!scheduler_.is_idle()) {
    const EngineStats open = scheduler_.stats();
    fail(ErrorCode::invalid_argument, "the engine must be idle, but {} requests are open", open.waiting + open.running);
  }
  scheduler_.forget_prefixes();
  use(runner_);
}

void Executor::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Executor::loop() {
  for (bool is_open = true; is_open;) {
    is_open = read_inbox();
    if (!is_open) scheduler_.end_all(FinishReason::cancelled);
    try {
      if (!is_open || !taken_.loans.empty()) drain();
      if (!failure_) step();
    } catch (const std::exception& cause) {
      give_up(cause);
    }
    if (failure_) scheduler_.end_all(FinishReason::error, failure_);
    send_report();
    for (Loan& loan : taken_.loans) {
      loan.granted.set_value();
      loan.returned.wait();
    }
    taken_.loans.clear();
  }
}

bool Executor::read_inbox() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [&] { return stopping_ || !inbox_.empty() || !scheduler_.is_idle() || retired_ < submitted_; });
  std::swap(inbox_, taken_);
  stats_.waiting += std::ssize(taken_.jobs);
  const bool is_open = !stopping_;
  lock.unlock();

  for (Job& job : taken_.jobs) scheduler_.add(std::move(job));
  for (const RequestId id : taken_.cancellations) scheduler_.cancel(id);
  taken_.jobs.clear();
  taken_.cancellations.clear();
  // These endings need not wait for a step.
  if (!scheduler_.report().empty()) send_report();
  return is_open;
}

void Executor::step() {
  const bool has_rows = scheduler_.schedule(plan_, claims_[submitted_ % claims_.size()]);
  if (has_rows) {
    update_stats();
    runner_.submit(plan_);
    ++submitted_;
  }
  if (submitted_ - retired_ >= (has_rows ? options_.depth : 1)) retire();
}

void Executor::retire() {
  const StepOutcome outcome = runner_.wait();
  scheduler_.commit(claims_[retired_++ % claims_.size()], outcome);
}

void Executor::drain() {
  while (retired_ < submitted_) retire();
}

void Executor::give_up(const std::exception& cause) {
  const auto* error = dynamic_cast<const Error*>(&cause);
  const std::string message = fmt::format("the engine has failed and must be restarted: {}", cause.what());
  log(LogLevel::error, "{}", message);
  retired_ = submitted_;
  const std::lock_guard lock(mutex_);
  failure_.emplace(error ? error->code() : ErrorCode::internal, message);
}

void Executor::update_stats() {
  const std::lock_guard lock(mutex_);
  stats_ = scheduler_.stats();
}

void Executor::send_report() {
  update_stats();
  if (scheduler_.report().empty()) return;
  {
    const std::lock_guard lock(mutex_);
    for (const Ending& ending : scheduler_.report().endings) prompt_tokens_ -= ending.prompt_length;
  }
  sink_(std::exchange(scheduler_.report(), {}));
}

}  // namespace bolide
