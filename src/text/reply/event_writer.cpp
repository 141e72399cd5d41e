#include "text/reply/event_writer.h"

#include <utility>

#include "text/reply/call_ids.h"

namespace bolide::reply {
namespace {

void join_event(std::vector<ReplyEvent>& events, ReplyEvent event) {
  const bool is_text = event.kind != ReplyEvent::Kind::call && event.kind != ReplyEvent::Kind::call_end;
  if (is_text && !events.empty() && events.back().kind == event.kind) {
    events.back().text += event.text;
  } else if (!is_text || !event.text.empty()) {
    events.push_back(std::move(event));
  }
}

}  // namespace

void EventWriter::text(Kind kind, std::string_view text) {
  const bool is_content = kind == Kind::content;
  space_is_content_ = is_content;
  const std::size_t begin = text.find_first_not_of(kSpace);
  if (begin != std::string_view::npos) {
    space_ += text.substr(0, begin);
    const bool is_first = !std::exchange(is_content ? has_content_ : has_reasoning_, true);
    // The first line of content keeps its indentation.
    if (is_first && !is_content) space_.clear();
    if (is_first && follows_markup_) space_.erase(0, space_.rfind('\n') + 1);
    follows_markup_ = false;
    const std::string_view words = trim(text);
    write(kind, std::exchange(space_, {}).append(words));
    text.remove_prefix(begin + words.size());
  }
  space_ += text;
  const bool markup_may_follow = !is_content || !has_content_ || may_call() || follows_markup_;
  if (!markup_may_follow) write(kind, std::exchange(space_, {}));
}

void EventWriter::boundary() {
  space_.clear();
  follows_markup_ = true;
  std::string held;
  stops_.finish(held);
  append({.kind = Kind::content, .text = std::move(held)});
}

void EventWriter::begin_call(std::string_view tool) {
  boundary();
  append({.kind = Kind::call,
          .text = std::string(tool),
          .id = new_call_id(plan_.calls.ids, tool, plan_.earlier_calls + calls_++)});
}

void EventWriter::arguments(std::string_view json) { write(Kind::arguments, json); }

void EventWriter::end_call(bool incomplete) {
  append({.kind = Kind::call_end, .incomplete = incomplete});
  if (plan_.is_single && !incomplete) finish();
}

void EventWriter::finish() {
  if (space_is_content_ && !follows_markup_) write(Kind::content, space_);
  boundary();
  is_finished_ = true;
}

void EventWriter::move_events_to(std::vector<ReplyEvent>& events) {
  for (ReplyEvent& event : events_) join_event(events, std::move(event));
  events_.clear();
}

void EventWriter::write(Kind kind, std::string_view text) {
  if (is_finished_) return;
  std::string plain(text), released;
  std::erase_if(plain, [](char byte) { return byte == kTokenBegin || byte == kTokenEnd; });
  if (kind != Kind::content) return append({.kind = kind, .text = std::move(plain)});
  const bool stopped = stops_.push(plain, released);
  append({.kind = kind, .text = std::move(released)});
  is_finished_ = stopped;
}

void EventWriter::append(ReplyEvent event) {
  if (!is_finished_) join_event(events_, std::move(event));
}

}  // namespace bolide::reply
