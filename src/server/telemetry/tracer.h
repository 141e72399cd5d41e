// Sends traces to an OpenTelemetry collector, in batches and from a thread of its own. A collector that is slow or away
// costs spans, never a request's time.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "server/telemetry/record.h"
#include "server/telemetry/tracer_options.h"

namespace bolide::server {

class Tracer {
 public:
  explicit Tracer(TracerOptions options);

  // Continues the caller's trace, or begins one. Nothing if the caller chose not to sample it.
  static std::optional<TraceContext> context_of(std::string_view traceparent);
  void add(const RequestRecord& record);

 private:
  void run(const std::stop_token& stop);

  const TracerOptions options_;
  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::string spans_;
  bool overflowed_ = false;
  std::jthread thread_;  // Sends what is left before it ends.
};

}  // namespace bolide::server
