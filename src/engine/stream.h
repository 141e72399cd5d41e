// One choice's way from the executor's tokens to its callback's Outputs. Once submitted, only the output thread uses
// it. It ends at the token that completes a stop string, however many more the device has made by then.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bolide/engine.h"
#include "engine/stop_sequences.h"
#include "engine/text_model.h"
#include "executor/job.h"
#include "text/reply/reply_stream.h"
#include "text/tokenizer/detokenizer.h"
#include "text/tokenizer/stop_strings.h"

namespace bolide {

// What all streams of an engine share.
struct StreamContext {
  const TextModel& text;
  std::function<void(RequestId)> cancel;
  std::string numeric_advice;  // Follows the message of a `numeric` error.
};

class Stream final : public Recipient {
 public:
  // `prompt_text` is what was tokenized, if anything was.
  Stream(const StreamContext& context, const Job& job, bool continues_prompt, const Request& request,
         const std::optional<std::string>& prompt_text, const std::shared_ptr<const reply::Plan>& reply,
         OutputCallback callback);

  bool has_news() const { return !pending_.tokens.empty() || pending_.finish; }
  void take(const Result& result, Scores* scores);
  void end(const Ending& ending);
  // Gives the callback what has gathered.
  void flush();

 private:
  enum class State { open, abandoned /* by a callback that threw */, finished };

  // Finishes if one of the tokens ends the output, and returns whether it did.
  bool add_tokens(std::span<const Token> tokens);
  // Returns whether the output is over.
  bool add_text(Token token);
  // Returns whether what was held back completes a stop string.
  bool end_text(FinishReason reason);
  void finish(FinishReason reason);

  const StreamContext& context_;
  RequestId id_;
  OutputCallback callback_;
  State state_ = State::open;
  bool reports_logprobs_;
  bool includes_stop_;
  bool reports_events_;
  std::optional<std::uint64_t> seed_;
  int unscored_;                       // Prompt tokens whose Result is still to come.
  std::optional<double> logprob_sum_;  // With `best_of`.
  Usage usage_;
  RequestStats stats_;
  Output pending_;
  std::optional<Detokenizer> detokenizer_;
  StopMatcher stops_;
  std::optional<StopSequences> stop_sequences_;  // Tokens pass it on their way to the text.
  std::string piece_;
  std::optional<ReplyStream> reply_;  // Instead of the detokenizer, unless a reply can only be content.
};

}  // namespace bolide
