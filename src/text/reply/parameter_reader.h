// Reads arguments that are written as a pair of tags for each. A value's text does not show its type, so the tool's
// schema decides: a string is kept exactly, and so is a value that fits none of its types.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "text/reply/json_reader.h"
#include "text/reply/syntax.h"
#include "text/reply/tools.h"

namespace bolide::reply {

class ParameterReader final : public ArgumentReader {
 public:
  // `tool` is null if it was not offered. Both must outlive this.
  ParameterReader(const ParameterSyntax& syntax, const Tool* tool) : syntax_(syntax), tool_(tool) {}

  std::size_t read(std::string_view text, bool ended, std::string& json) override;

 private:
  enum class State { between, padding, untyped, string, container, after_container };

  // Each returns the bytes that it consumed, or nothing if it needs more.
  std::optional<std::size_t> step(std::string_view text, bool ended, std::string& json);
  std::optional<std::size_t> read_tag(std::string_view text, bool ended, std::string& json);
  std::optional<std::size_t> read_value(std::string_view text, bool ended, std::string& json);

  Match match_value_end(std::string_view text, bool ended) const;
  void begin_string(std::string& json);
  void end_value(std::string& json);
  void end(Status status, std::string& json);

  const ParameterSyntax& syntax_;
  const Tool* tool_;
  State state_ = State::between;
  std::set<std::string, std::less<>> seen_;
  Types types_;
  std::string untyped_;  // The value so far.
  char first_ = 0;       // Its first byte that is not white space.
  JsonReader container_;
};

}  // namespace bolide::reply
