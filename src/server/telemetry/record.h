// What is known of a request when it is over. It holds no text of the client's but the id.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bolide/request.h"
#include "server/exchange.h"

namespace bolide::server {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class ModelMetrics;

// A request's place in a W3C trace. The ids are bytes.
struct TraceContext {
  std::string trace;
  std::string parent;  // Empty if the trace begins here.
};

struct Phase {
  std::string_view name;
  Clock::time_point start;
  Clock::time_point end;
};

struct RequestRecord {
  std::string id;
  const Route* route = nullptr;  // Null if the request matched none.
  std::optional<std::size_t> key;
  std::optional<TraceContext> trace;  // Unset if it is not traced.
  int status = 0;
  Clock::time_point received;
  Clock::time_point ended;

  // The rest is set only if the request came as far.
  std::string model;
  ModelMetrics* metrics = nullptr;
  std::optional<std::int64_t> max_tokens;
  std::optional<Clock::time_point> submitted;
  Seconds queued{};
  std::optional<Clock::time_point> first_token;
  std::optional<Clock::time_point> finished;
  Usage usage;
  std::optional<ErrorCode> error;  // The first that came in an Output, perhaps after a stream's status had left.
  bool cancelled = false;

  std::string_view path() const { return route ? route->path : "other"; }
  // "success", "dropped", "overloaded", "generation", "denied" or "validation": TGI's words, as far as it has them.
  std::string_view outcome() const;
  // Those of validation, queue, prompt and decode that it went through.
  std::vector<Phase> phases() const;
};

}  // namespace bolide::server
