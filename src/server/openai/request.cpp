#include "server/openai/request.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace bolide::server::openai {
namespace {

constexpr std::int64_t kMaxCopies = 128;
constexpr std::size_t kMaxStops = 256;

// `model` is here because there is only one, and clients send placeholders such as "dummy" and "tgi".
constexpr std::string_view kHarmless[] = {"model",
                                          "user",
                                          "metadata",
                                          "store",
                                          "service_tier",
                                          "safety_identifier",
                                          "prompt_cache_key",
                                          "prompt_cache_retention",
                                          "prompt_cache_options",
                                          "parallel_tool_calls",
                                          "prediction"};
constexpr std::string_view kHarmlessStreamOptions[] = {"include_obfuscation"};

constexpr NeutralValue kNeutral[] = {
    {"frequency_penalty", "0"},
    {"presence_penalty", "0"},
    {"repetition_penalty", "1"},
    {"logit_bias", "{}"},
    {"min_p", "0"},
    {"typical_p", "1"},
    {"min_tokens", "0"},
    {"stop_token_ids", "[]"},
    {"best_of", "1"},
    {"suffix", R"("")"},
    {"echo", "false"},
    {"response_format", R"({"type":"text"})"},
    {"modalities", R"(["text"])"},
    {"verbosity", R"("medium")"},
    {"tools", "[]"},
    {"tool_choice", R"("none")"},
    {"tool_choice", R"("auto")"},
    {"functions", "[]"},
    {"function_call", R"("none")"},
    {"function_call", R"("auto")"},
};
constexpr NeutralValue kNeutralStreamOptions[] = {{"continuous_usage_stats", "false"}};

// The Engine checks the ranges.
Sampling read_sampling(Fields& fields) {
  Sampling sampling{.temperature = fields["temperature"].number(),
                    .top_k = fields["top_k"].integer(),
                    .top_p = fields["top_p"].number(),
                    .seed = fields["seed"].bits()};
  // Other servers' clients turn top_k off with -1, and OpenAI's keep only the likeliest token with a top_p of 0.
  if (sampling.top_k == -1) sampling.top_k = 0;
  if (sampling.top_p == 0.0F) sampling.top_p = std::numeric_limits<float>::min();
  return sampling;
}

std::vector<std::string> read_stops(const Field& field) {
  if (field && !field.is_string() && !field.is_array()) field.refuse_type("a string or an array of strings");
  std::vector<std::string> stops;
  for (const Field& stop : field.is_string() ? std::vector{field} : field.elements(kMaxStops)) {
    stops.push_back(*stop.string());
  }
  std::erase(stops, "");
  return stops;
}

}  // namespace

void read_common_fields(Fields& fields, Call& call) {
  Job& job = call.job;
  job.settings.sampling = read_sampling(fields);
  job.settings.stop = read_stops(fields["stop"]);
  job.settings.ignore_eos = fields["ignore_eos"].boolean().value_or(false);
  job.stream = fields["stream"].boolean().value_or(false);

  const Field copies = fields["n"];
  job.copies = copies.integer(1, kMaxCopies).value_or(1);
  if (job.choices() > kMaxChoices) {
    copies.refuse(fmt::format("times the number of prompts may be at most {}, but is {}", kMaxChoices, job.choices()));
  }

  Fields stream_options(fields["stream_options"]);
  call.include_usage = stream_options["include_usage"].boolean().value_or(false);
  stream_options.ignore(kHarmlessStreamOptions);
  stream_options.finish(kNeutralStreamOptions);

  fields.ignore(kHarmless);
  fields.finish(kNeutral);
}

}  // namespace bolide::server::openai
