#include "text/reply/reply_stream.h"

#include <algorithm>
#include <utility>

namespace bolide {

ReplyStream::ReplyStream(const Tokenizer& tokenizer, std::shared_ptr<const reply::Plan> plan, StopMatcher& stops,
                         std::span<const Token> prompt, const DecodeOptions& options)
    : tokenizer_(tokenizer),
      plan_(std::move(plan)),
      detokenizer_(tokenizer, plan_->continues_message ? prompt : std::span<const Token>(),
                   {.skip_special_tokens = false}),
      writer_(*plan_, stops),
      parser_(reply::make_parser(*plan_, writer_)),
      skips_special_(options.skip_special_tokens) {}

bool ReplyStream::push(Token token, std::vector<ReplyEvent>& events) {
  const auto marker = std::ranges::find(plan_->markers, token, &reply::MarkerToken::id);
  const bool is_marker = marker != plan_->markers.end();
  const auto added = std::ranges::equal_range(tokenizer_.added_tokens(), token, {}, &AddedToken::id);
  if (!is_marker && skips_special_ && !added.empty() && added.front().special) return false;

  piece_.clear();
  detokenizer_.push(token, piece_);
  // What the detokenizer held back comes out first.
  if (is_marker && marker->is_marked && piece_.ends_with(marker->name)) {
    piece_.replace(piece_.size() - marker->name.size(), marker->name.size(), reply::mark(marker->name));
  }
  const bool was_reasoning = parser_->is_reasoning();
  parser_->push(piece_);
  reasoning_tokens_ += was_reasoning || parser_->is_reasoning();
  writer_.move_events_to(events);
  return writer_.is_finished();
}

void ReplyStream::finish(bool was_cut, std::vector<ReplyEvent>& events) {
  piece_.clear();
  detokenizer_.finish(piece_);
  parser_->push(piece_);
  parser_->finish(was_cut);
  writer_.move_events_to(events);
}

}  // namespace bolide
