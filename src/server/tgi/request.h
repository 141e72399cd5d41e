// Reading TGI's {"inputs", "parameters"}.
#pragma once

#include <chrono>

#include "server/exchange.h"
#include "server/fields.h"
#include "server/generation.h"

namespace bolide::server::tgi {

enum class Entry { generate, generate_stream, root };

struct Call {
  std::chrono::steady_clock::time_point received;
  ServedModel model;
  Job job;  // With `best_of` it has a choice for each candidate, because the details list them all.
  bool details = false;
  bool full_text = false;
  bool in_array = false;
};

Call read_call(const Exchange& exchange, const Field& body, Entry entry);

}  // namespace bolide::server::tgi
