// A model as one HTTP request may use it. `submit` is the one way from a protocol to the Engine: it applies the
// caller's cache partition, the adapter and the bound on open requests, and feeds the metrics, the log and the trace.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "bolide/engine.h"

namespace bolide::server {

// What the operator allows. Where one is unset, the protocols' own limit holds.
struct RequestLimits {
  std::int64_t max_concurrent_requests = 50'000;  // For each model, queued or running. Enforced by `submit`.
  std::optional<std::int64_t> max_input_tokens;   // Enforced by the Engine.
  std::optional<std::int64_t> max_best_of;
  std::optional<std::int64_t> max_stop_sequences;
  std::optional<std::int64_t> max_top_n_tokens;
  std::optional<std::int64_t> max_client_batch_size;  // Prompts in one request.
  bool refuses_grammars = false;
  // These replace the values of a request that asks for a watermark.
  std::optional<float> watermark_gamma;
  std::optional<float> watermark_delta;
  // The most output that is held for one request: a stream's backlog, or an unstreamed reply.
  std::size_t max_unread_bytes = 256 << 20;
};

struct HostedModel;
class Visit;

// Copies are cheap, and may be kept until the request's last Output.
struct ServedModel {
  Engine& engine;
  const RequestLimits& limits;
  std::string name;            // The adapter's, if one was chosen.
  std::string adapter;         // Empty for the model itself.
  std::int64_t loaded_at = 0;  // Unix time.
  HostedModel& host;
  std::shared_ptr<Visit> visit;

  // As Engine::submit. May be called many times for one HTTP request, from any thread.
  RequestId submit(Request request, OutputCallback on_output) const;
};

}  // namespace bolide::server
