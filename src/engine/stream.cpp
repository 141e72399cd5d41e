#include "engine/stream.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/log.h"

namespace bolide {
namespace {

// A logit may be minus infinity, which JSON cannot carry.
float finite(float logprob) { return std::max(logprob, std::numeric_limits<float>::lowest()); }

}  // namespace

Stream::Stream(const StreamContext& context, const Job& job, bool continues_prompt, Request&& request,
               std::optional<std::string> prompt_text, OutputCallback callback)
    : context_(context),
      id_(job.id),
      callback_(std::move(callback)),
      reports_logprobs_(request.logprobs.has_value()),
      includes_stop_(request.include_stop),
      seed_(job.choice.temperature > 0 ? std::optional(job.choice.seed) : std::nullopt),
      unscored_(job.scores_prompt ? static_cast<int>(job.prompt.size()) - 1 : 0),
      usage_{.prompt_tokens = std::ssize(job.prompt)},
      stops_(std::move(request.stop)) {
  if (const auto& tokenizer = context.text.tokenizer()) {
    detokenizer_.emplace(*tokenizer, continues_prompt ? std::span(job.prompt) : std::span<const Token>(),
                         DecodeOptions{.skip_special_tokens = request.skip_special_tokens});
  }
  if (!request.echo) return;
  pending_.prompt.reserve(job.prompt.size());
  for (const Token token : job.prompt) pending_.prompt.push_back({.id = token});
  pending_.prompt_text = prompt_text ? std::move(*prompt_text) : context.text.spell(job.prompt);
}

void Stream::take(const Result& result, Scores* scores) {
  if (state_ != State::open) return;
  const bool is_prompt = unscored_ > 0;
  ScoredToken& token =
      is_prompt ? pending_.prompt[pending_.prompt.size() - unscored_--] : pending_.tokens.emplace_back();
  token.id = result.token;
  if (reports_logprobs_) token.logprob = finite(result.logprob);
  if (scores) {
    token.top = std::move(scores->top);
    for (Candidate& candidate : token.top) candidate.logprob = finite(candidate.logprob);
    token.logits = std::move(scores->logits);
  }
  usage_.cached_tokens = result.cached_tokens;
  stats_ = result.stats;
  if (is_prompt) return;

  ++usage_.output_tokens;
  if (result.is_end_token) return;
  piece_.clear();
  if (detokenizer_) {
    detokenizer_->push(result.token, piece_);
  } else {
    piece_ = context_.text.token_bytes(result.token);
  }
  if (stops_.push(piece_, pending_.text)) {
    context_.cancel(id_);
    finish(FinishReason::stop_string);
  }
}

void Stream::end(const Ending& ending) {
  if (state_ == State::finished) return;
  stats_ = ending.stats;
  if (state_ == State::abandoned) return finish(FinishReason::cancelled);
  piece_.clear();
  if (detokenizer_) detokenizer_->finish(piece_);
  if (stops_.push(piece_, pending_.text)) return finish(FinishReason::stop_string);
  stops_.finish(pending_.text);
  if (const std::optional<Error>& error = ending.error) {
    pending_.error.emplace(error->code(),
                           error->what() + (error->code() == ErrorCode::numeric ? context_.numeric_advice : ""));
  }
  finish(ending.reason);
}

void Stream::finish(FinishReason reason) {
  pending_.finish = reason;
  pending_.stop = stops_.matched();
  if (includes_stop_) pending_.text += pending_.stop;
  pending_.seed = seed_;
  state_ = State::finished;
}

void Stream::flush() {
  if (!has_news()) return;
  pending_.usage = usage_;
  pending_.stats = stats_;
  try {
    callback_(std::exchange(pending_, {}));
  } catch (...) {
    log(LogLevel::warning, "the output callback of request {} threw an exception", id_);
    if (state_ != State::open) return;
    state_ = State::abandoned;
    context_.cancel(id_);
  }
}

}  // namespace bolide
