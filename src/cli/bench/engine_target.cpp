#include <condition_variable>
#include <mutex>

#include "cli/bench/targets.h"

namespace bolide::cli {
namespace {

// Shared with the callbacks, which outlive a run that fails.
struct Progress {
  std::vector<Trace> traces;
  std::mutex mutex;
  std::condition_variable changed;
  int open = 0;
  std::optional<Error> error;

  void record(Trace& trace, const Output& output) {
    trace.arrivals.insert(trace.arrivals.end(), output.tokens.size(), Clock::now());
    if (!output.finish) return;
    trace.usage = output.usage;
    const std::lock_guard lock(mutex);
    --open;
    if (!error) error = output.error;
    changed.notify_one();
  }

  // Waits until at most `most` requests are open, then counts `added` more.
  void wait(int most, int added) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return open <= most || error; });
    if (error) throw Error(*error);
    open += added;
  }
};

class EngineTarget final : public Target {
 public:
  explicit EngineTarget(Engine& engine) : engine_(engine) {}

  Token vocabulary() const override { return static_cast<Token>(engine_.model().vocabulary); }
  bool outlives_run() const override { return false; }

  void run(const Workload& workload, std::vector<Trace>& traces) override {
    const auto progress = std::make_shared<Progress>();
    progress->traces = std::move(traces);
    for (Trace& trace : progress->traces) {
      progress->wait(workload.streams() - 1, 1);
      trace.sent = Clock::now();
      engine_.submit({.prompt = std::move(trace.prompt),
                      .max_tokens = workload.output_length,
                      .sampling = {.temperature = workload.temperature},
                      .ignore_eos = true},
                     [progress, &trace](Output&& output) { progress->record(trace, output); });
    }
    progress->wait(0, 0);
    traces = std::move(progress->traces);
  }

 private:
  Engine& engine_;
};

}  // namespace

std::unique_ptr<Target> engine_target(Engine& engine) { return std::make_unique<EngineTarget>(engine); }

}  // namespace bolide::cli
