#include "text/reply/parameter_reader.h"

#include <utility>

namespace bolide::reply {
namespace {

// A longer value that does not look like a container is a string, and is streamed as one.
constexpr std::size_t kLongestLiteral = 64;

bool allows_container(const Types& types, char bracket) {
  return (bracket == '[' && types.array) || (bracket == '{' && types.object) || (bracket == '"' && types.quoted_string);
}

std::optional<std::string> typed_value(std::string_view text, const Types& types) {
  text = trim(text);
  if (const auto literal = json_literal(text)) {
    const char first = literal->front();
    const bool fits = first == 'n' ? types.null : first == 't' || first == 'f' ? types.boolean : types.number;
    return fits || !types.string ? std::optional(std::string(*literal)) : std::nullopt;
  }
  if (text.empty() || !allows_container(types, text[0])) return std::nullopt;
  JsonReader reader;
  std::string json;
  const bool is_whole = reader.read(text, /*ended=*/true, json) == text.size();
  // Text that needed any repair was not meant as JSON.
  return is_whole && json == text ? std::optional(json) : std::nullopt;
}

}  // namespace

std::size_t ParameterReader::read(std::string_view text, bool ended, std::string& json) {
  std::size_t at = 0;
  while (status_ == Status::reading && at < text.size()) {
    const std::optional<std::size_t> size = step(text.substr(at), ended, json);
    if (!size) break;
    at += *size;
  }
  if (ended && status_ == Status::reading) end(Status::broken, json);
  return at;
}

std::optional<std::size_t> ParameterReader::step(std::string_view text, bool ended, std::string& json) {
  switch (state_) {
    case State::between: return read_tag(text, ended, json);
    case State::padding:
      state_ = State::untyped;
      if (types_ == Types{.string = true}) begin_string(json);
      return syntax_.is_padded && text[0] == '\n';
    case State::container: {
      const std::size_t size = container_.read(text, ended, json);
      if (container_.status() == Status::reading) return size > 0 ? std::optional(size) : std::nullopt;
      state_ = State::after_container;
      if (container_.status() == Status::broken) end(Status::broken, json);
      return size;
    }
    case State::after_container: {
      const Match close = match(syntax_.close, text);
      if (close.is_undecided() && !ended) return std::nullopt;
      state_ = State::between;
      return close ? close.size : 0;
    }
    default: return read_value(text, ended, json);
  }
}

std::optional<std::size_t> ParameterReader::read_tag(std::string_view text, bool ended, std::string& json) {
  const Match open = match(syntax_.open, text), last = match(syntax_.end, text);
  if (!open) {
    if (!last && !ended && (open.is_undecided() || last.is_undecided())) return std::nullopt;
    end(last ? Status::complete : Status::broken, json);
    return 0;
  }
  append_escaped(open.name, json += seen_.empty() ? "{\"" : ", \"");
  json += "\": ";
  seen_.emplace(open.name);
  types_ = Types::all();
  if (!open.word.empty()) {
    types_.string = false;
    types_.quoted_string = true;
    if (open.word == "true") types_ = {.string = true};
  } else if (tool_ && tool_->parameters.contains(open.name)) {
    types_ = tool_->parameters.find(open.name)->second;
  }
  untyped_.clear();
  first_ = 0;
  state_ = State::padding;
  return open.size;
}

std::optional<std::size_t> ParameterReader::read_value(std::string_view text, bool ended, std::string& json) {
  const Match close = match_value_end(text, ended);
  if (close.is_undecided() && !ended) return std::nullopt;
  if (close) {
    end_value(json);
    return close.size;
  }
  if (state_ == State::string) {
    append_escaped(text.substr(0, 1), json);
    return 1;
  }
  if (first_ == 0 && !is_space(text[0])) {
    first_ = text[0];
    if (!types_.string && allows_container(types_, first_)) {
      container_ = JsonReader();
      state_ = State::container;
      return 0;
    }
  }
  untyped_ += text[0];
  if (types_.string && untyped_.size() > kLongestLiteral && !allows_container(types_, first_)) begin_string(json);
  return 1;
}

// Tags are often ordinary tokens, which a value may hold too. A closing tag therefore counts only if the call goes on
// properly after it. Where one is missing, a new line that opens another of the tool's parameters, or that closes the
// whole call, stands for it.
Match ParameterReader::match_value_end(std::string_view text, bool ended) const {
  using Result = Match::Result;
  const bool is_padding = syntax_.is_padded && text[0] == '\n';
  if (is_padding && text.size() == 1) return {.result = Result::undecided};
  if (text[is_padding] != '<' && text[is_padding] != kTokenBegin) return {};

  if (const Match close = match(syntax_.close, text)) {
    const Match open = match(syntax_.open, text.substr(close.size)),
                last = match(syntax_.sure_end, text.substr(close.size));
    if (open || last) return close;
    if (!open.is_undecided() && !last.is_undecided()) return {};
    return ended ? close : Match{.result = Result::undecided};
  } else if (close.is_undecided() || !is_padding || !syntax_.close_may_be_missing) {
    return close;
  }
  const Match open = match(syntax_.open, text);
  const Match last = match(Spellings{syntax_.sure_end.front()}, text);
  if (last || (open && tool_ && tool_->parameters.contains(open.name) && !seen_.contains(open.name))) {
    return {.result = Result::yes};
  }
  return {.result = open.is_undecided() || last.is_undecided() ? Result::undecided : Result::no};
}

void ParameterReader::begin_string(std::string& json) {
  append_escaped(untyped_, json += '"');
  state_ = State::string;
}

void ParameterReader::end_value(std::string& json) {
  const auto typed = state_ == State::string ? std::nullopt : typed_value(untyped_, types_);
  if (!typed && state_ != State::string) begin_string(json);
  json += typed.value_or("\"");
  state_ = State::between;
}

void ParameterReader::end(Status status, std::string& json) {
  if (state_ == State::container) {
    container_.read({}, /*ended=*/true, json);
  } else if (state_ != State::between && state_ != State::after_container) {
    end_value(json);
  }
  json += seen_.empty() ? "{}" : "}";
  status_ = status;
}

}  // namespace bolide::reply
