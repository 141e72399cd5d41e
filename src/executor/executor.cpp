#include "executor/executor.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/log.h"

namespace bolide {
namespace {

constexpr std::size_t kRecentSteps = 1000;
// How often the loop looks again while all of its sequences wait for their masks.
constexpr std::chrono::microseconds kMaskInterval{500};
constexpr double kLongestNap = 3600;  // A far deadline would overflow the clock.

StoreOptions store_for(const Runner& runner, const ExecutorOptions& options, HostTier* host, PageCopier& copier) {
  const Program& program = runner.program();
  StoreOptions store{.page_size = program.page_size,
                     .share_prefixes = options.share_prefixes,
                     .resident_pages = options.resident_pages,
                     .host = host,
                     .step_pages = divide_up(program.limits.rows, program.page_size),
                     .copier = &copier};
  for (std::size_t i = 0; i < runner.groups().size(); ++i) {
    store.groups.push_back({static_cast<int>(runner.pages(i)), runner.groups()[i].window});
  }
  return store;
}

Error queue_is_full(std::int64_t waiting) {
  return {ErrorCode::overloaded, fmt::format("the queue is full: {} requests are waiting", waiting)};
}

}  // namespace

Executor::Executor(Runner& runner, const ExecutorOptions& options, Sink sink)
    : runner_(runner),
      options_(options),
      sink_(std::move(sink)),
      host_tier_(options.host_cache_bytes > 0 ? std::make_unique<HostTier>(runner, options.host_cache_bytes) : nullptr),
      records_(runner.device(), runner.program().limits.spans),
      scheduler_(runner.program().limits, store_for(runner, options, host_tier_.get(), copier_), options.policies,
                 &records_),
      thread_([this] { loop(); }) {}

void Executor::check_open() const {
  if (failure_) throw *failure_;
  if (stopping_) fail(ErrorCode::overloaded, "the engine is shutting down");
}

std::int64_t Executor::room_for_beams(const Job& job) const {
  const int prompt_length = job.virtual_tokens() + static_cast<int>(job.prompt.size());
  const std::int64_t longest = scheduler_.longest_sequence(job.search->width, prompt_length);
  return std::min<std::int64_t>(longest, job.rolling.length) - prompt_length;
}

void Executor::check_search(const Job& job) const {
  const int width = job.search->width, slots = runner_.program().limits.spans;
  if (width > slots) {
    fail(ErrorCode::invalid_argument, "num_beams should be at most the engine's max_sequences of {}, found {}", slots,
         width);
  }
  const std::int64_t length = job.virtual_tokens() + std::ssize(job.prompt) + job.max_tokens;
  if (length > job.rolling.length) {
    fail(ErrorCode::context_overflow,
         "beam search cannot outgrow a rolling window: the request needs {} tokens, and the window holds {}", length,
         job.rolling.length);
  }
  if (const std::int64_t room = room_for_beams(job); job.max_tokens > room) {
    fail(ErrorCode::context_overflow, "the request needs {} tokens, but the KV cache can give each of {} beams only {}",
         length, width, length - job.max_tokens + room);
  }
}

void Executor::submit(std::span<Job> jobs) {
  const Job& job = jobs.front();
  if (job.search) check_search(job);
  const std::int64_t capacity = scheduler_.longest_sequence();
  std::int64_t length = job.virtual_tokens() + std::ssize(job.prompt) + job.max_tokens;
  if (length > job.rolling.length) length = job.rolling.most_cached();
  if (length > capacity) {
    fail(ErrorCode::context_overflow, "the request needs {} tokens, but the KV cache can give one request only {}",
         length, capacity);
  }
  {
    const std::lock_guard lock(mutex_);
    check_open();
    const bool is_full = stats_.waiting + std::ssize(inbox_.jobs) >= options_.max_waiting;
    if (is_full && job.priority <= lowest_priority_.value_or(job.priority)) throw queue_is_full(options_.max_waiting);
    if (prompt_tokens_ >= options_.max_prompt_tokens) {
      fail(ErrorCode::overloaded, "the queue is full: its prompts have {} tokens, and the limit is {}", prompt_tokens_,
           options_.max_prompt_tokens);
    }
    const double arrival = now();
    for (Job& each : jobs) {
      prompt_tokens_ += std::ssize(each.prompt);
      inbox_.displacing += is_full;
      each.arrival = arrival;
      inbox_.jobs.push_back(std::move(each));
    }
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

void Executor::notice_adapters() {
  {
    const std::lock_guard lock(mutex_);
    inbox_.has_adapters = true;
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

std::vector<StepStats> Executor::recent_steps() const {
  const std::lock_guard lock(mutex_);
  return {recent_steps_.begin(), recent_steps_.end()};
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
      const double lent_at = now();
      loan.returned.wait();
      waited_ += now() - lent_at;
    }
    taken_.loans.clear();
  }
}

bool Executor::read_inbox() {
  std::unique_lock lock(mutex_);
  const double idle_at = now();
  if (lacks_rows_) wake_.wait_for(lock, kMaskInterval, [&] { return stopping_ || !inbox_.empty(); });
  const auto has_work = [&] {
    return stopping_ || !inbox_.empty() || !scheduler_.is_stalled() || retired_ < submitted_;
  };
  if (const std::optional<double> deadline = scheduler_.next_deadline()) {
    wake_.wait_for(lock, std::chrono::duration<double>(std::min(*deadline - idle_at, kLongestNap)), has_work);
  } else {
    wake_.wait(lock, has_work);
  }
  waited_ += now() - idle_at;
  std::swap(inbox_, taken_);
  stats_.waiting += std::ssize(taken_.jobs);
  const bool is_open = !stopping_;
  lock.unlock();

  for (Job& job : taken_.jobs) scheduler_.add(std::move(job));
  if (std::exchange(taken_.has_adapters, false)) scheduler_.notice_adapters();
  for (const RequestId id : taken_.cancellations) scheduler_.cancel(id);
  for (; taken_.displacing > 0; --taken_.displacing) scheduler_.shed(queue_is_full(options_.max_waiting));
  scheduler_.set_time(now());
  taken_.jobs.clear();
  taken_.cancellations.clear();
  // These endings need not wait for a step.
  if (!scheduler_.report().empty()) send_report();
  return is_open;
}

void Executor::step() {
  Claims& claims = claims_[submitted_ % claims_.size()];
  const bool has_rows = scheduler_.schedule(plan_, claims);
  lacks_rows_ = !has_rows && retired_ == submitted_;
  if (has_rows) {
    update_stats();
    const double began = submitted_at_[submitted_ % submitted_at_.size()] = now();
    records_.upload();
    claims.guided.empty() ? runner_.submit(plan_) : submit_with_masks(claims);
    if (!runner_.device().is_asynchronous()) waited_ += now() - began;
    ++submitted_;
  }
  if (submitted_ - retired_ >= (has_rows ? options_.depth : 1)) retire();
}

// The masks depend on the tokens of the step before, so that one is committed while this one's body runs.
void Executor::submit_with_masks(Claims& claims) {
  masks_.prepare(claims.guided, plan_);
  runner_.submit_body(plan_);
  drain();
  masks_.start(claims.guided);
  send_report();
  const double began = now();
  const double body_began = std::max(submitted_at_[submitted_ % submitted_at_.size()], retired_at_);
  masks_.deliver(claims.guided, plan_, claims.stats.predicted_seconds - (began - body_began));
  if (runner_.device().is_asynchronous()) waited_ += now() - began;
  runner_.submit_sampler(plan_);
  scheduler_.take_back_unmasked(claims);
}

void Executor::retire() {
  const double began = now();
  const StepOutcome outcome = runner_.wait();
  const double ended = now();
  const std::size_t flight = retired_++ % claims_.size();
  StepStats& step = claims_[flight].stats;
  step.seconds = ended - std::max(submitted_at_[flight], retired_at_);
  step.host_seconds = began - std::exchange(retired_at_, ended) - std::exchange(waited_, 0);
  scheduler_.set_time(ended);
  scheduler_.commit(claims_[flight], outcome);

  const std::lock_guard lock(mutex_);
  if (recent_steps_.size() == kRecentSteps) recent_steps_.pop_front();
  recent_steps_.push_back(step);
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
  lowest_priority_ = scheduler_.lowest_priority();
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
