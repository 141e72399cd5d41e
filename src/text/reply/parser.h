// Takes a reply apart as it arrives. The events do not depend on how the text is cut, and time is linear in it.
// What does not parse as markup is text: nothing but markup and the white space around it is ever dropped.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/reply/event_writer.h"

namespace bolide::reply {

class Parser {
 public:
  virtual ~Parser() = default;

  // Marked text, in whole characters and whole control tokens.
  void push(std::string_view text);
  // `was_cut` unless the model itself ended the reply.
  void finish(bool was_cut);
  virtual bool is_reasoning() const = 0;

 protected:
  Parser(const Plan& plan, EventWriter& writer) : plan_(plan), writer_(writer) {}

  // Returns the bytes that it consumed, which may be none if its state changed, or nothing if it can do no more.
  virtual std::optional<std::size_t> step(std::string_view text) = 0;
  bool must_wait_for(const Match& match) const { return match.is_undecided() && !ended_; }
  // Writes the text up to where markup could next begin, and at least a byte or a control token.
  std::size_t pass_text(ReplyEvent::Kind kind, std::string_view text);

  const Plan& plan_;
  EventWriter& writer_;
  bool ended_ = false;
  bool was_cut_ = false;

 private:
  std::string unread_;
};

// For reasoning between two markers, then content and calls as a CallSyntax describes them.
std::unique_ptr<Parser> make_markup_parser(const Plan& plan, EventWriter& writer);
// For gpt-oss, whose reply is a series of messages, each with a header that names its channel and recipient.
std::unique_ptr<Parser> make_channel_parser(const Plan& plan, EventWriter& writer);

inline std::unique_ptr<Parser> make_parser(const Plan& plan, EventWriter& writer) {
  return plan.calls.has_channels() ? make_channel_parser(plan, writer) : make_markup_parser(plan, writer);
}

}  // namespace bolide::reply
