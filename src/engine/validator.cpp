#include "engine/validator.h"

#include <algorithm>
#include <string>
#include <utility>

#include "bolide/check.h"
#include "core/error.h"
#include "engine/choices.h"
#include "engine/sampling.h"
#include "text/tokenizer/utf8.h"

namespace bolide {
namespace {

static_assert(kMaxTopLogprobs <= kMaxAlternatives);

constexpr std::size_t kMaxStopStrings = 256, kMaxStopBytes = 4096;
constexpr std::size_t kMaxStopTokens = 1024;

void check_stop_strings(const std::vector<std::string>& stops) {
  if (stops.size() > kMaxStopStrings) {
    fail(ErrorCode::invalid_argument, "stop should have at most {} strings, found {}", kMaxStopStrings, stops.size());
  }
  for (const std::string& stop : stops) {
    if (stop.size() > kMaxStopBytes) {
      fail(ErrorCode::invalid_argument, "a stop string should have at most {} bytes, found {}", kMaxStopBytes,
           stop.size());
    }
    if (const std::size_t valid = tokenization::check_utf8(stop).valid; valid < stop.size()) {
      fail(ErrorCode::invalid_argument, "a stop string should be UTF-8, but is not at byte {}", valid);
    }
  }
}

void check_stop_sequences(const std::vector<std::vector<Token>>& stops) {
  if (stops.size() > kMaxStopStrings) {
    fail(ErrorCode::invalid_argument, "stop_sequences should have at most {} entries, found {}", kMaxStopStrings,
         stops.size());
  }
  for (const std::vector<Token>& stop : stops) {
    if (stop.empty() || stop.size() > kMaxStopTokens) {
      fail(ErrorCode::invalid_argument, "a stop sequence should have from 1 to {} tokens, found {}", kMaxStopTokens,
           stop.size());
    }
  }
}

int output_budget(std::optional<std::int64_t> max_tokens, std::int64_t prompt_length, int virtual_tokens,
                  std::int64_t max_context) {
  const std::int64_t room = max_context - virtual_tokens - prompt_length;
  if (max_tokens.value_or(1) > room) {
    fail(ErrorCode::context_overflow, "this model's maximum context length is {} tokens, but the prompt has {}{}{}",
         max_context, prompt_length,
         virtual_tokens ? fmt::format(" after its adapter's {} virtual tokens", virtual_tokens) : "",
         max_tokens  ? fmt::format(" and max_tokens asks for {} more", *max_tokens)
         : room == 0 ? ", which leaves no room for output"
                     : "");
  }
  return static_cast<int>(max_tokens.value_or(room));
}

}  // namespace

void Validator::check(const Request& request) {
  if (request.max_tokens.value_or(0) < 0) {
    fail(ErrorCode::invalid_argument, "max_tokens should be at least 0, found {}", *request.max_tokens);
  }
  if (const int count = request.logprobs.value_or(0); count < 0 || count > kMaxTopLogprobs) {
    fail(ErrorCode::invalid_argument, "logprobs should be from 0 to {}, found {}", kMaxTopLogprobs, count);
  }
  if (request.truncate.value_or(1) < 1) {
    fail(ErrorCode::invalid_argument, "truncate should be at least 1, found {}", *request.truncate);
  }
  if (!(request.time_limit.value_or(1) > 0)) {
    fail(ErrorCode::invalid_argument, "time_limit should be above 0 seconds, found {}", *request.time_limit);
  }
  check_sampling(request.sampling);
  check_choices(request);
  check_stop_strings(request.stop);
  check_stop_sequences(request.stop_sequences);
}

void check_request(const Request& request) { Validator::check(request); }

Job Validator::make_job(RequestId id, const Request& request, std::vector<Token> prompt,
                        std::shared_ptr<const AdapterClaim> adapter) const {
  if (prompt.empty()) fail(ErrorCode::invalid_argument, "the prompt should have at least one token, found none");
  check_token_ids(prompt, model.vocabulary, "the prompt");
  for (const auto& stop : request.stop_sequences) check_token_ids(stop, model.vocabulary, "a stop sequence");
  const std::int64_t length = std::ssize(prompt);
  const int virtual_tokens = adapter ? adapter->virtual_tokens() : 0;
  if (length > max_prompt_tokens.value_or(length)) {
    fail(ErrorCode::context_overflow, "a prompt may have at most {} tokens, but it has {}", *max_prompt_tokens, length);
  }
  const std::optional<RollingWindow> window = rolling.of(request);
  if (window && length > kMaxRollingPrompt) {
    fail(ErrorCode::context_overflow, "a prompt may have at most {} tokens, but it has {}", kMaxRollingPrompt, length);
  }
  const int max_tokens =
      window ? output_budget(request.max_tokens.value_or(model.max_context), length, virtual_tokens, kMaxRollingTokens)
             : output_budget(request.max_tokens, length, virtual_tokens, model.max_context);
  Job job{.id = id,
          .prompt = std::move(prompt),
          .max_tokens = max_tokens,
          .choice = choice_for(request.sampling, generation, model.vocabulary),
          .scores_prompt = request.echo && (request.logprobs || request.logits),
          .reports_logits = request.logits};
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  job.choice.seed = request.sampling.seed.value_or(seed_base + id * kGoldenRatio);
  job.choice.alternatives = static_cast<int>(std::min<std::int64_t>(request.logprobs.value_or(-1), model.vocabulary));
  if (window) job.rolling = {static_cast<int>(window->sinks + window->window), static_cast<int>(window->sinks)};
  job.priority = request.priority;
  job.time_limit = request.time_limit.value_or(job.time_limit);
  if (!request.ignore_eos) job.end_tokens = generation.eos_tokens;
  if (!window && length_dependent_from > 0 && virtual_tokens + length >= length_dependent_from) {
    job.salt = std::to_string(length);
  }
  if (adapter) job.salt += "+" + adapter->digest();
  job.adapter = std::move(adapter);
  if (!request.cache_salt.empty()) job.salt += fmt::format(" {}:{}", request.cache_salt.size(), request.cache_salt);
  return job;
}

}  // namespace bolide
