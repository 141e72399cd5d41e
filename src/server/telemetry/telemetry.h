// Where finished requests are reported: the metrics, the log and the traces. It must outlive every request.
#pragma once

#include <optional>

#include "server/telemetry/metrics.h"
#include "server/telemetry/record.h"
#include "server/telemetry/tracer.h"

namespace bolide::server {

struct Telemetry {
  explicit Telemetry(const TracerOptions& options);

  void report(const RequestRecord& record);

  Metrics metrics;
  std::optional<Tracer> tracer;
};

}  // namespace bolide::server
