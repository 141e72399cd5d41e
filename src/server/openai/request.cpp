#include "server/openai/request.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "server/controls.h"

namespace bolide::server::openai {
namespace {

constexpr std::int64_t kDefaultMaxTokens = 16;

void read_choices(Fields& fields, Job& job) {
  Request& request = job.settings;
  const Field count = fields.any_of({"n", "num_return_sequences"});
  request.n = static_cast<int>(count.integer(1, kMaxChoicesPerPrompt).value_or(1));
  request.best_of = fields["best_of"].integer(1, kMaxChoicesPerPrompt);
  // vLLM and TensorRT-LLM have no field for the width.
  if (fields["use_beam_search"].boolean().value_or(false) && !request.beams.width) {
    request.beams.width = std::exchange(request.best_of, std::nullopt).value_or(request.n);
  }
  const std::size_t sequences =
      job.prompts.size() * std::max({request.n, request.best_of.value_or(1), request.beams.width.value_or(1)});
  if (sequences > kMaxChoices) {
    count.refuse(
        fmt::format("(or the number of beams or candidates) times the number of prompts may be at most {}, "
                    "but is {}",
                    kMaxChoices, sequences));
  }
}

Prompt read_prompt(const Field& field) {
  if (field.is_string()) return *field.string();
  if (!field.is_array()) field.refuse_type("a string or an array of token ids");
  return field.tokens();
}

std::vector<Prompt> read_prompts(const Field& field) {
  if (!field.is_array() || field.is_number_array()) return {read_prompt(field)};
  std::vector<Prompt> prompts;
  for (const Field& prompt : field.elements(kMaxChoices)) prompts.push_back(read_prompt(prompt));
  if (prompts.empty()) field.refuse("must not be empty");
  return prompts;
}

}  // namespace

void ignore_bookkeeping(Fields& fields) {
  fields.ignore({"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
                 "prompt_cache_retention", "prompt_cache_options"});
}

void read_common_fields(Fields& fields, Call& call) {
  read_controls(fields, call.model.engine.model(), call.job.settings);
  read_choices(fields, call.job);
  call.job.stream = fields["stream"].boolean().value_or(false);

  Fields stream_options(fields["stream_options"]);
  call.include_usage = stream_options["include_usage"].boolean().value_or(false);
  call.usage_in_every_event = stream_options["continuous_usage_stats"].boolean().value_or(false);
  stream_options.ignore({"include_obfuscation"});
  stream_options.finish();

  ignore_bookkeeping(fields);
  fields.ignore({"parallel_tool_calls", "prediction"});
  fields.finish({{"suffix", R"("")"},
                 {"echo", "false"},
                 {"modalities", R"(["text"])"},
                 {"verbosity", R"("medium")"},
                 {"tools", "[]"},
                 {"tool_choice", R"("none")"},
                 {"tool_choice", R"("auto")"},
                 {"functions", "[]"},
                 {"function_call", R"("none")"},
                 {"function_call", R"("auto")"},
                 {"add_special_tokens", "false"}});
}

Call read_completion(const Exchange& exchange, const Field& body) {
  Fields fields(body);
  Call call{.model = read_model(exchange, fields)};
  Job& job = call.job;
  job.prompts = read_prompts(fields["prompt"].required());
  job.fit_max_tokens = !fields.contains("max_tokens");
  job.settings.max_tokens = job.fit_max_tokens ? kDefaultMaxTokens : fields["max_tokens"].integer();
  job.settings.logprobs = fields["logprobs"].integer(0, kMaxTopLogprobs);
  job.settings.echo = fields["echo"].boolean().value_or(false);
  job.settings.add_special_tokens = fields["add_special_tokens"].boolean().value_or(true);
  read_common_fields(fields, call);
  return call;
}

}  // namespace bolide::server::openai
