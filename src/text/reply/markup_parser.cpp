#include <algorithm>
#include <utility>

#include "text/reply/parameter_reader.h"
#include "text/reply/parser.h"

namespace bolide::reply {
namespace {

class MarkupParser final : public Parser {
 public:
  MarkupParser(const Plan& plan, EventWriter& writer)
      : Parser(plan, writer),
        syntax_(plan.calls),
        state_(plan.start == ReasoningState::closed ? State::content : State::start) {
    if (!plan.reasoning) return;
    open_reasoning_ = {plan.reasoning->open};
    close_reasoning_ = {plan.reasoning->close};
  }

  bool is_reasoning() const override { return state_ == State::reasoning || state_ == State::call_in_reasoning; }

 private:
  using Kind = ReplyEvent::Kind;
  using Size = std::optional<std::size_t>;
  enum class State { start, reasoning, call_in_reasoning, content, arguments, unnamed_arguments, tail, after_call };

  struct Head : Match {
    const CallShape* shape = nullptr;
  };

  Size step(std::string_view text) override {
    if (state_ == State::arguments) return read_arguments(text);
    if (state_ == State::unnamed_arguments) return read_unnamed_arguments(text);
    if (text.empty()) return std::nullopt;
    if (state_ == State::start) return read_start(text);
    if (state_ == State::reasoning) return read_reasoning(text);
    if (state_ == State::call_in_reasoning) return read_call_in_reasoning(text);
    if (state_ == State::tail) return read_tail(text);
    return state_ == State::after_call ? read_after_call(text) : read_content(text);
  }

  // A model may repeat the marker with which its prompt ends.
  Size read_start(std::string_view text) {
    const Match open = match(open_reasoning_, text);
    if (must_wait_for(open)) return std::nullopt;
    state_ = open || plan_.start == ReasoningState::open ? State::reasoning : State::content;
    return open ? open.size : 0;
  }

  Size read_reasoning(std::string_view text) {
    if (!may_begin_markup(text[0])) return pass_text(Kind::reasoning, text);
    const Match close = match(close_reasoning_, text);
    const Head head = plan_.requires_call || syntax_.leads ? Head{} : match_head(syntax_.open, text);
    if (close) {
      writer_.boundary();
      state_ = State::content;
      return close.size;
    }
    if (must_wait_for(close) || must_wait_for(head)) return std::nullopt;
    if (!head || !plan_.tools.contains(head.name)) return pass_text(Kind::reasoning, text);
    state_ = State::call_in_reasoning;
    scanned_ = 0;
    return 0;
  }

  // Models draft calls as they reason, and they also forget to close their reasoning before a real one. Only what
  // follows can tell the two apart.
  Size read_call_in_reasoning(std::string_view text) {
    const std::string& close = plan_.reasoning->close;
    const std::size_t end = text.find(close, scanned_);
    scanned_ = text.size() - std::min(text.size(), close.size());
    if (end == std::string_view::npos && !ended_) return std::nullopt;
    if (end == std::string_view::npos && !was_cut_) {
      writer_.boundary();
      state_ = State::content;
      return 0;
    }
    writer_.text(Kind::reasoning, text.substr(0, end));
    state_ = State::reasoning;
    return std::min(end, text.size());
  }

  Size read_content(std::string_view text) {
    if (may_begin_markup(text[0]) && !(syntax_.leads && writer_.has_content())) {
      const Head head = match_head(syntax_.open, text);
      if (must_wait_for(head)) return std::nullopt;
      if (head) return begin_call(head);
    }
    return pass_text(Kind::content, text);
  }

  Head match_head(const Spellings& before, std::string_view text) const {
    if (!writer_.may_call()) return {};
    const Match opening = match(before, text);
    if (!opening) return {opening};
    for (const CallShape& shape : syntax_.shapes) {
      Head head{match(shape.head, text.substr(opening.size)), &shape};
      if (must_wait_for(head)) return head;
      if (!head || (shape.is_unmarked && !plan_.tools.contains(head.name))) continue;
      head.size += opening.size;
      if (!shape.has_arguments || syntax_.has_parameters()) return head;
      const Match brace = match(brace_, text.substr(head.size));
      if (must_wait_for(brace)) return {brace};
      head.size += brace.size - 1;
      if (brace) return head;
    }
    return {};
  }

  Size begin_call(const Head& head) {
    shape_ = head.shape;
    next_in_tail_ = 0;
    json_.clear();
    if (!syntax_.has_parameters()) {
      reader_ = std::make_unique<JsonReader>(syntax_.quote);
    } else {
      const auto tool = plan_.tools.find(head.name);
      reader_ =
          std::make_unique<ParameterReader>(syntax_.parameters, tool == plan_.tools.end() ? nullptr : &tool->second);
    }
    if (head.name.empty()) {
      state_ = State::unnamed_arguments;
      scanned_ = head.size;
      return 0;
    }
    writer_.begin_call(head.name);
    state_ = shape_->has_arguments ? State::arguments : State::tail;
    if (!shape_->has_arguments) {
      writer_.arguments("{}");
      writer_.end_call(/*incomplete=*/false);
    }
    return head.size;
  }

  Size read_arguments(std::string_view text) {
    json_.clear();
    const std::size_t size = reader_->read(text, ended_, json_);
    writer_.arguments(json_);
    if (reader_->status() == ArgumentReader::Status::reading) return size > 0 ? Size(size) : std::nullopt;
    writer_.end_call(reader_->status() == ArgumentReader::Status::broken);
    state_ = State::tail;
    return size;
  }

  // The name follows the arguments, so the whole call stays unread until it proves to be one.
  Size read_unnamed_arguments(std::string_view text) {
    using Status = ArgumentReader::Status;
    if (reader_->status() == Status::reading) scanned_ += reader_->read(text.substr(scanned_), ended_, json_);
    if (reader_->status() == Status::reading) return std::nullopt;
    const Match named = match(Pattern(shape_->tail.begin(), shape_->tail.begin() + 2), text.substr(scanned_));
    if (must_wait_for(named)) return std::nullopt;
    if (!named || reader_->status() == Status::broken) {
      writer_.text(Kind::content, text.substr(0, scanned_));
      state_ = State::content;
      return scanned_;
    }
    writer_.begin_call(named.name);
    writer_.arguments(json_);
    writer_.end_call(/*incomplete=*/false);
    state_ = State::tail;
    next_in_tail_ = 2;
    return scanned_ + named.size;
  }

  Size read_tail(std::string_view text) {
    if (next_in_tail_ == shape_->tail.size()) {
      state_ = State::after_call;
      return 0;
    }
    const Match piece = match(shape_->tail[next_in_tail_], text);
    if (must_wait_for(piece)) return std::nullopt;
    ++next_in_tail_;
    return piece ? piece.size : 0;
  }

  Size read_after_call(std::string_view text) {
    const Head head = match_head(syntax_.between, text);
    if (must_wait_for(head)) return std::nullopt;
    if (head) return begin_call(head);
    const Match close = match(syntax_.close, text), halt = match(syntax_.halt, text);
    if (must_wait_for(close) || must_wait_for(halt)) return std::nullopt;
    if (halt) writer_.finish();
    state_ = State::content;
    return close ? close.size : 0;
  }

  const CallSyntax& syntax_;
  const Spellings brace_ = {"{"};
  Spellings open_reasoning_, close_reasoning_;
  State state_;
  const CallShape* shape_ = nullptr;
  std::unique_ptr<ArgumentReader> reader_;
  std::string json_;
  std::size_t next_in_tail_ = 0;
  std::size_t scanned_ = 0;  // Of text that is being kept unread.
};

}  // namespace

std::unique_ptr<Parser> make_markup_parser(const Plan& plan, EventWriter& writer) {
  return std::make_unique<MarkupParser>(plan, writer);
}

}  // namespace bolide::reply
