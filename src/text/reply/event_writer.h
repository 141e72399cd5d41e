// Turns what a parser finds into events. It removes the marks of control tokens and the white space that only sets
// markup apart, and ends the reply at a stop string in the content.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bolide/reply.h"
#include "text/reply/plan.h"
#include "text/tokenizer/stop_strings.h"

namespace bolide::reply {

class EventWriter {
 public:
  using Kind = ReplyEvent::Kind;

  // Both must outlive this.
  EventWriter(const Plan& plan, StopMatcher& stops) : plan_(plan), stops_(stops) {}

  // Content or reasoning, as marked text.
  void text(Kind kind, std::string_view text);
  // Markup has ended a run of text.
  void boundary();
  void begin_call(std::string_view tool);
  void arguments(std::string_view json);
  void end_call(bool incomplete);
  // Ends the reply, which then ignores all else.
  void finish();

  bool has_content() const { return has_content_; }
  bool may_call() const { return !plan_.tools.empty() && !(plan_.is_single && calls_ > 0); }
  bool is_finished() const { return is_finished_; }
  void move_events_to(std::vector<ReplyEvent>& events);

 private:
  void write(Kind kind, std::string_view text);
  void append(ReplyEvent event);

  const Plan& plan_;
  StopMatcher& stops_;
  std::vector<ReplyEvent> events_;
  std::string space_;  // It is dropped if markup follows.
  bool space_is_content_ = false;
  bool follows_markup_ = false;
  bool has_content_ = false;
  bool has_reasoning_ = false;
  bool is_finished_ = false;
  int calls_ = 0;
};

}  // namespace bolide::reply
