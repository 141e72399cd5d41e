#include "server/visit.h"

#include "core/error.h"
#include "server/deployment.h"
#include "server/telemetry/telemetry.h"

namespace bolide::server {

// Stands between the engine and a protocol's callback. It takes no lock of the visit's for a token in mid-stream.
class Visit::Observer {
 public:
  Observer(std::shared_ptr<Visit> visit, HostedModel& host, OutputCallback next)
      : visit_(std::move(visit)), host_(&host), next_(std::move(next)) {}

  void operator()(Output&& output) {
    const Clock::time_point now = Clock::now();
    if (!output.tokens.empty()) {
      if (output.choice >= std::ssize(last_tokens_)) last_tokens_.resize(output.choice + 1);
      if (const auto last = std::exchange(last_tokens_[output.choice], now)) {
        host_->metrics->observe_token_gap(now - *last);
      } else {
        visit_->note_first_token(now);
      }
    }
    // First, so that a client that has its answer also has its place back.
    if (output.finish) visit_->note_finish(*host_, output, now);
    const std::shared_ptr<Visit> last_hold = output.is_last() ? std::move(visit_) : nullptr;
    next_(std::move(output));
  }

 private:
  std::shared_ptr<Visit> visit_;
  HostedModel* host_;
  OutputCallback next_;
  std::vector<std::optional<Clock::time_point>> last_tokens_;  // For each choice.
};

Visit::~Visit() { telemetry_.report(record_); }

RequestId Visit::submit(const ServedModel& model, Request request, OutputCallback on_output) {
  admit(model, request);
  try {
    const RequestId id =
        model.engine.submit(std::move(request), Observer(shared_from_this(), model.host, std::move(on_output)));
    const std::lock_guard lock(mutex_);
    if (!record_.submitted) record_.submitted = Clock::now();
    return id;
  } catch (...) {
    const std::lock_guard lock(mutex_);
    release(model.host);
    throw;
  }
}

void Visit::admit(const ServedModel& model, const Request& request) {
  const std::lock_guard lock(mutex_);
  const bool is_first = std::exchange(record_.metrics, model.host.metrics) == nullptr;
  record_.model = model.name;
  record_.max_tokens = request.max_tokens;
  const std::int64_t most = model.limits.max_concurrent_requests;
  if (open_++ == 0 && ++model.host.open_requests > most && is_first) {
    release(model.host);
    fail(ErrorCode::overloaded, "the model is overloaded: it has its limit of {} open requests", most);
  }
}

void Visit::release(HostedModel& host) {
  if (--open_ == 0) --host.open_requests;
}

void Visit::note_first_token(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (record_.first_token) return;
  record_.first_token = now;
  record_.metrics->observe_first_token(now - record_.received);
}

void Visit::note_finish(HostedModel& host, const Output& output, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  record_.usage.output_tokens += output.usage.output_tokens;
  if (output.error && !record_.error) record_.error = output.error->code();
  if (output.finish == FinishReason::cancelled) record_.cancelled = true;
  // The other choices find the first one's prompt in the cache.
  if (output.choice == 0) {
    record_.usage.prompt_tokens += output.usage.prompt_tokens;
    record_.usage.cached_tokens += output.usage.cached_tokens;
  }
  if (!output.is_last()) return;
  if (!record_.finished) record_.queued = Seconds(output.stats.queue_seconds);
  record_.finished = now;
  release(host);
}

void Visit::note_status(int status) {
  const std::lock_guard lock(mutex_);
  record_.status = status;
  record_.ended = Clock::now();
}

}  // namespace bolide::server
