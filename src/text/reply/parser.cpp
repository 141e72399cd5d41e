#include "text/reply/parser.h"

namespace bolide::reply {

void Parser::push(std::string_view text) {
  unread_ += text;
  std::size_t at = 0;
  while (!writer_.is_finished()) {
    const std::optional<std::size_t> size = step(std::string_view(unread_).substr(at));
    if (!size) break;
    at += *size;
  }
  unread_.erase(0, at);
}

void Parser::finish(bool was_cut) {
  ended_ = true;
  was_cut_ = was_cut;
  push({});
  writer_.finish();
}

std::size_t Parser::pass_text(ReplyEvent::Kind kind, std::string_view text) {
  std::size_t size = text[0] == kTokenBegin ? text.find(kTokenEnd) + 1 : 1;
  while (size < text.size() && !may_begin_markup(text[size])) ++size;
  writer_.text(kind, text.substr(0, size));
  return size;
}

}  // namespace bolide::reply
