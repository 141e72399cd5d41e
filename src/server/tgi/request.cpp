#include "server/tgi/request.h"

#include <limits>

#include "server/controls.h"

namespace bolide::server::tgi {
namespace {

// TGI checks that the context has room for only so many new tokens, and then runs until it is full.
constexpr std::int64_t kTokensChecked = 1024;

// TGI never reads generation_config.json for these, and a seed alone does not make it sample.
void apply_defaults(Request& request, bool do_sample) {
  Sampling& sampling = request.sampling;
  const auto set = [](auto& value, auto neutral) { return *(value = value.value_or(neutral)) != neutral; };
  do_sample |= set(sampling.temperature, 1.0F);
  do_sample |= set(sampling.top_k, std::int64_t{0});
  do_sample |= set(sampling.top_p, 1.0F);
  do_sample |= set(sampling.typical_p, 1.0F);
  do_sample |= set(sampling.min_p, 0.0F);
  if (!do_sample && !sampling.top_p_decay) sampling.temperature = 0;
  set(sampling.repetition_penalty, 1.0F);
  set(sampling.min_tokens, std::int64_t{0});
  set(sampling.no_repeat_ngram_size, std::int64_t{0});
  set(request.beams.width, 1);
}

void read_details(Fields& parameters, Call& call) {
  Request& request = call.job.settings;
  const Field prefill = parameters["decoder_input_details"], best_of = parameters["best_of"];
  request.echo = prefill.boolean().value_or(false);
  request.n = static_cast<int>(best_of.integer(1, kMaxChoicesPerPrompt).value_or(1));
  call.details = parameters["details"].boolean().value_or(false) || request.echo;
  const auto top = parameters["top_n_tokens"].integer(0, kMaxTopLogprobs).value_or(0);
  if (call.details || call.job.stream || request.n > 1) request.logprobs = top;

  if (call.job.stream && request.echo) prefill.refuse("is not supported when streaming tokens");
  if (call.job.stream && request.n > 1) best_of.refuse("above 1 is not supported when streaming tokens");
  if (request.n > 1 && request.sampling.temperature == 0.0F) best_of.refuse("above 1 needs sampling");
}

}  // namespace

Call read_call(const Exchange& exchange, const Field& body, Entry entry) {
  Fields fields(body);
  const Field given = fields["parameters"];
  Fields parameters(given);
  Call call{.received = std::chrono::steady_clock::now(), .model = read_model(exchange, parameters)};
  Job& job = call.job;
  Request& request = job.settings;

  const Field inputs = fields["inputs"];
  std::string prompt = *inputs.required().string();
  if (prompt.empty()) inputs.refuse("cannot be empty");
  job.prompts.emplace_back(std::move(prompt));
  const bool asks_to_stream = fields["stream"].boolean().value_or(false);
  job.stream = entry == Entry::root ? asks_to_stream : entry == Entry::generate_stream;
  call.in_array = entry == Entry::root;
  call.full_text = parameters["return_full_text"].boolean().value_or(entry == Entry::root);

  request.max_tokens = parameters["max_new_tokens"].integer(1, std::numeric_limits<std::uint32_t>::max());
  job.fit_max_tokens = request.max_tokens > kTokensChecked;
  request.add_special_tokens = parameters["add_special_tokens"].boolean().value_or(true);
  request.include_stop = true;
  read_controls(parameters, call.model.engine.model(), request);
  apply_defaults(request, parameters["do_sample"].boolean().value_or(!given));
  read_details(parameters, call);

  parameters.finish();
  fields.ignore({"options"});  // For the Hub's proxy.
  fields.finish();
  return call;
}

}  // namespace bolide::server::tgi
