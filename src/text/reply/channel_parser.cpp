#include <algorithm>
#include <utility>

#include "text/reply/json_reader.h"
#include "text/reply/parser.h"

namespace bolide::reply {
namespace {

using namespace std::string_view_literals;

// The model puts the recipient before or after the channel, calls tools from any channel, and repeats parts of a
// header. So a header is searched for what it says, and not held to one form.
class ChannelParser final : public Parser {
 public:
  ChannelParser(const Plan& plan, EventWriter& writer)
      : Parser(plan, writer), state_(plan.continues_message ? State::body : State::header) {}

  bool is_reasoning() const override { return state_ == State::body && kind_ == Kind::reasoning; }

 private:
  using Kind = ReplyEvent::Kind;
  using Size = std::optional<std::size_t>;
  enum class State { header, addressed, arguments, body };

  Size step(std::string_view text) override {
    if (state_ == State::arguments) return read_arguments(text);
    if (state_ == State::addressed) return read_addressed(text);
    if (text.empty()) return std::nullopt;
    return state_ == State::header ? read_header(text) : read_body(text);
  }

  Size read_header(std::string_view text) {
    const std::string_view window = text.substr(0, kLongestMarkup);
    const std::size_t end = window.find(message_);
    if (end == std::string_view::npos && window.size() < kLongestMarkup && !ended_) return std::nullopt;
    state_ = State::body;
    const std::size_t size = std::min(end, window.find(end_));
    const std::string_view header = window.substr(0, size);
    kind_ = word_after(channel_, header).starts_with("analysis") ? Kind::reasoning : Kind::content;
    if (end == std::string_view::npos || size < end) {
      // There is no proper header, so whatever follows its first pieces is text.
      std::size_t at = 0;
      for (const std::string_view piece : {std::string_view(start_), "assistant"sv, std::string_view(channel_),
                                           "analysis"sv, "commentary"sv, "final"sv}) {
        const bool is_possible = at > 0 || piece == start_ || piece == channel_;
        if (is_possible && window.substr(at).starts_with(piece)) at += piece.size();
      }
      return at;
    }
    recipient_ = word_after("to=", header);
    if (recipient_.starts_with("functions.")) recipient_.erase(0, recipient_.find('.') + 1);
    if (!recipient_.empty() && recipient_ != "assistant" && writer_.may_call()) state_ = State::addressed;
    return end + message_.size();
  }

  static std::string_view word_after(std::string_view label, std::string_view header) {
    const std::size_t at = header.find(label);
    if (at == std::string_view::npos) return {};
    header.remove_prefix(at + label.size());
    return header.substr(0, header.find_first_of(kEndsName));
  }

  Size read_addressed(std::string_view text) {
    const Match brace = match(Spellings{"{"}, text);
    if (must_wait_for(brace)) return std::nullopt;
    state_ = brace ? State::arguments : State::body;
    if (brace.result == Match::Result::no) return 0;
    writer_.begin_call(recipient_);
    reader_ = JsonReader();
    if (brace) return brace.size - 1;
    writer_.arguments("{}");
    writer_.end_call(/*incomplete=*/was_cut_);
    return text.size();
  }

  Size read_arguments(std::string_view text) {
    std::string json;
    const std::size_t size = reader_.read(text, ended_, json);
    writer_.arguments(json);
    if (reader_.status() == ArgumentReader::Status::reading) return size > 0 ? Size(size) : std::nullopt;
    writer_.end_call(reader_.status() == ArgumentReader::Status::broken);
    kind_ = Kind::content;
    state_ = State::body;
    return size;
  }

  Size read_body(std::string_view text) {
    if (!may_begin_markup(text[0])) return pass_text(kind_, text);
    for (const std::string* marker : {&start_, &channel_, &end_, &call_, &return_}) {
      if (!ended_ && text.size() < marker->size() && marker->starts_with(text)) return std::nullopt;
      if (!text.starts_with(*marker)) continue;
      if (marker == &call_ || marker == &return_) writer_.finish();
      writer_.boundary();
      state_ = State::header;
      return marker == &end_ ? end_.size() : 0;
    }
    return pass_text(kind_, text);
  }

  const std::string start_ = plan_.marked("<|start|>"), channel_ = plan_.marked("<|channel|>");
  const std::string message_ = plan_.marked("<|message|>"), end_ = plan_.marked("<|end|>");
  const std::string call_ = plan_.marked("<|call|>"), return_ = plan_.marked("<|return|>");
  State state_;
  Kind kind_ = Kind::content;
  std::string recipient_;
  JsonReader reader_;
};

}  // namespace

std::unique_ptr<Parser> make_channel_parser(const Plan& plan, EventWriter& writer) {
  return std::make_unique<ChannelParser>(plan, writer);
}

}  // namespace bolide::reply
