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

Stream::Stream(const StreamContext& context, const Job& job, bool continues_prompt, const Request& request,
               const std::optional<std::string>& prompt_text, const std::shared_ptr<const reply::Plan>& reply,
               OutputCallback callback)
    : context_(context),
      id_(job.id),
      callback_(std::move(callback)),
      reports_logprobs_(request.logprobs.has_value()),
      includes_stop_(request.include_stop),
      reports_events_(reply != nullptr),
      seed_(job.choice.temperature > 0 ? std::optional(job.choice.seed) : std::nullopt),
      unscored_(job.scores_prompt ? static_cast<int>(job.prompt.size()) - 1 : 0),
      logprob_sum_(request.best_of > 1 ? std::optional(0.0) : std::nullopt),
      usage_{.prompt_tokens = std::ssize(job.prompt)},
      stops_(request.stop) {
  const DecodeOptions options{.skip_special_tokens = request.skip_special_tokens};
  if (const auto& tokenizer = context.text.tokenizer(); reply && !reply->is_plain()) {
    reply_.emplace(*tokenizer, reply, stops_, job.prompt, options);
  } else if (tokenizer) {
    detokenizer_.emplace(*tokenizer, continues_prompt ? std::span(job.prompt) : std::span<const Token>(), options);
  }
  if (!request.stop_sequences.empty()) stop_sequences_.emplace(request.stop_sequences);
  if (!request.echo) return;
  pending_.prompt.reserve(job.prompt.size());
  for (const Token token : job.prompt) pending_.prompt.push_back({.id = token});
  pending_.prompt_text = prompt_text ? *prompt_text : context.text.spell(job.prompt);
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
  if (logprob_sum_) *logprob_sum_ += finite(result.logprob);
  if (result.is_end_token) return;
  if (add_tokens(stop_sequences_ ? stop_sequences_->push(result.token) : std::span(&result.token, 1))) {
    context_.cancel(id_);
  } else if (stop_sequences_ && !stop_sequences_->matched().empty()) {
    context_.cancel(id_);
    if (!end_text(FinishReason::stop_string)) pending_.stop = context_.text.spell(stop_sequences_->matched());
    finish(FinishReason::stop_string);
  }
}

bool Stream::add_tokens(std::span<const Token> tokens) {
  if (std::ranges::none_of(tokens, [&](Token token) { return add_text(token); })) return false;
  finish(stops_.matched().empty() ? FinishReason::end_of_sequence : FinishReason::stop_string);
  return true;
}

bool Stream::add_text(Token token) {
  if (reply_) return reply_->push(token, pending_.events);
  piece_.clear();
  if (detokenizer_) {
    detokenizer_->push(token, piece_);
  } else {
    piece_ = context_.text.token_bytes(token);
  }
  return stops_.push(piece_, pending_.text);
}

bool Stream::end_text(FinishReason reason) {
  if (reply_) {
    reply_->finish(/*was_cut=*/reason != FinishReason::end_of_sequence, pending_.events);
  } else {
    piece_.clear();
    if (detokenizer_) detokenizer_->finish(piece_);
    stops_.push(piece_, pending_.text);
    stops_.finish(pending_.text);
  }
  return !stops_.matched().empty();
}

void Stream::end(const Ending& ending) {
  // A beam comes whole, so it has not been flushed even if it has met a stop.
  if (ending.score) pending_.score = ending.score;
  if (state_ == State::finished) return;
  stats_ = ending.stats;
  if (state_ == State::abandoned) return finish(FinishReason::cancelled);
  if (stop_sequences_ && add_tokens(stop_sequences_->finish())) return;
  if (end_text(ending.reason)) return finish(FinishReason::stop_string);
  if (const std::optional<Error>& error = ending.error) {
    pending_.error.emplace(error->code(),
                           error->what() + (error->code() == ErrorCode::numeric ? context_.numeric_advice : ""));
  }
  finish(ending.reason);
}

void Stream::finish(FinishReason reason) {
  pending_.finish = reason;
  pending_.stop += stops_.matched();
  if (includes_stop_) pending_.text += pending_.stop;
  pending_.seed = seed_;
  if (logprob_sum_ && usage_.output_tokens > 0) {
    pending_.score = static_cast<float>(*logprob_sum_ / static_cast<double>(usage_.output_tokens));
  }
  state_ = State::finished;
}

void Stream::flush() {
  if (!has_news()) return;
  // What has been added as text is content, and all content is text.
  if (reports_events_ && !pending_.text.empty()) pending_.events.push_back({.text = std::exchange(pending_.text, {})});
  for (const ReplyEvent& event : pending_.events) {
    if (event.kind == ReplyEvent::Kind::content) pending_.text += event.text;
  }
  if (reply_) usage_.reasoning_tokens = reply_->reasoning_tokens();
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
