#include <nlohmann/json.hpp>

#include "cli/bench/replay.h"
#include "cli/input.h"
#include "core/error.h"
#include "core/json.h"

namespace bolide::cli {
namespace {

TraceEntry read_entry(std::string_view line, const std::string& place, int block_tokens) {
  const Json json = parse_json(line, place, ErrorCode::invalid_argument);
  const auto member = [&](const char* name, std::string_view expected, auto is_valid) -> const Json& {
    if (!json.contains(name) || !is_valid(json[name])) {
      fail(ErrorCode::invalid_argument, "{}: '{}' must be {}", place, name, expected);
    }
    return json[name];
  };
  const auto is_time = [](const Json& value) { return value.is_number() && value >= 0; };
  const auto is_length = [](const Json& value) {
    return value.is_number_unsigned() && value >= 1 && value <= std::numeric_limits<int>::max();
  };
  const auto are_ids = [](const Json& value) {
    return value.is_array() && std::ranges::all_of(value, [](const Json& id) { return id.is_number_integer(); });
  };
  TraceEntry entry{.milliseconds = member("timestamp", "a number of milliseconds", is_time),
                   .input_length = member("input_length", "a positive integer", is_length),
                   .output_length = member("output_length", "a positive integer", is_length),
                   .blocks = member("hash_ids", "an array of integers", are_ids)};
  if (const int blocks = (entry.input_length - 1) / block_tokens + 1; std::ssize(entry.blocks) != blocks) {
    fail(ErrorCode::invalid_argument,
         "{}: {} tokens in blocks of {} (--block-tokens) need {} hash_ids, but there are {}", place, entry.input_length,
         block_tokens, blocks, entry.blocks.size());
  }
  return entry;
}

}  // namespace

std::vector<TraceEntry> read_trace(const ReplayOptions& options) {
  const std::string text = read_text_file(options.file);
  std::vector<TraceEntry> trace;
  std::int64_t tokens = 0;
  std::string_view rest = text;
  for (int number = 1; !rest.empty() && options.requests != std::ssize(trace); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.find_first_not_of(" \t") == line.npos) continue;
    trace.push_back(read_entry(line, fmt::format("{}, line {}", options.file, number), options.block_tokens));
    tokens += std::int64_t{trace.back().input_length} + trace.back().output_length;
  }
  if (trace.empty()) fail(ErrorCode::invalid_argument, "{} holds no requests", options.file);
  check_total_tokens(tokens);
  std::ranges::stable_sort(trace, {}, &TraceEntry::milliseconds);
  return trace;
}

}  // namespace bolide::cli
