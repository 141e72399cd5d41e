#include <condition_variable>
#include <mutex>

#include "cli/bench/targets.h"

namespace bolide::cli {
namespace {

// Shared with the callbacks, which outlive a run that fails.
struct Progress {
  std::vector<TimedRequest> requests;
  bool records_errors = false;
  std::mutex mutex;
  std::condition_variable changed;
  int open = 0;
  std::optional<Error> fatal;

  void record(TimedRequest& request, const Output& output) {
    request.arrivals.insert(request.arrivals.end(), output.tokens.size(), Clock::now());
    if (!output.finish) return;
    request.usage = output.usage;
    request.error = output.error;
    const std::lock_guard lock(mutex);
    --open;
    if (!fatal && output.error && (!records_errors || output.error->code() == ErrorCode::device)) fatal = output.error;
    changed.notify_one();
  }

  // Waits until `due` has come and at most `most` requests are open, then counts `added` more.
  void wait(Clock::time_point due, int most, int added) {
    std::unique_lock lock(mutex);
    if (Clock::now() < due) changed.wait_until(lock, due, [&] { return fatal.has_value(); });
    changed.wait(lock, [&] { return open <= most || fatal; });
    if (fatal) throw Error(*fatal);
    open += added;
  }
};

class EngineTarget final : public Target {
 public:
  EngineTarget(Engine& engine, const Sampling& sampling, const BeamSearch& beams)
      : engine_(engine), sampling_(sampling), beams_(beams) {}

  Token vocabulary() const override { return static_cast<Token>(engine_.model().vocabulary); }
  bool outlives_run() const override { return false; }

  void run(std::vector<TimedRequest>& requests, Clock::time_point start, const RunOptions& options) override {
    sampling_.temperature = options.temperature;
    const auto progress = std::make_shared<Progress>();
    progress->requests = std::move(requests);
    progress->records_errors = options.records_errors;
    for (TimedRequest& request : progress->requests) {
      progress->wait(start + request.delay, options.streams - 1, 1);
      request.sent = Clock::now();
      try {
        engine_.submit({.prompt = std::move(request.prompt),
                        .max_tokens = request.output_length,
                        .sampling = sampling_,
                        .ignore_eos = true,
                        .beams = beams_},
                       [progress, &request](Output&& output) { progress->record(request, output); });
      } catch (const Error& error) {
        progress->record(request, {.finish = FinishReason::error, .error = error});
      }
    }
    progress->wait(start, 0, 0);
    requests = std::move(progress->requests);
  }

 private:
  Engine& engine_;
  Sampling sampling_;
  BeamSearch beams_;
};

}  // namespace

std::unique_ptr<Target> engine_target(Engine& engine, const Sampling& sampling, const BeamSearch& beams) {
  return std::make_unique<EngineTarget>(engine, sampling, beams);
}

}  // namespace bolide::cli
