// Collects the rules and parts of an EBNF OutputFormat. Each method returns an expression to use in further rules.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "bolide/request.h"
#include "text/reply/plan.h"

namespace bolide::reply {

class GrammarBuilder {
 public:
  // The plan must outlive this.
  explicit GrammarBuilder(const Plan& plan) : plan_(plan) {}

  // Markup, with the model's control tokens where it has them. `name` and `word` fill a pattern's places, and without
  // a word the model chooses a short one.
  std::string markup(std::string_view spelling, std::string_view name = {}, std::string_view word = {}) const;
  std::string markup(const Spellings& spellings, std::string_view name = {}, std::string_view word = {}) const;
  std::string markup(const Pattern& pattern, std::string_view name = {}, std::string_view word = {}) const;
  // Any text that holds none of these markers, nor the first control token of one.
  std::string text_without(const std::vector<std::string>& markers);
  std::string part(OutputFormat format);
  std::string rule(const std::string& expression);

  OutputFormat finish(const std::string& root) &&;

 private:
  // Many parameters may refer to one large schema, so the limit is checked as the grammar grows.
  void count_bytes(std::size_t bytes);

  const Plan& plan_;
  OutputFormat format_{.kind = OutputFormat::Kind::ebnf};
  std::map<std::string, std::string> rules_;  // Their names by their expressions.
  std::size_t bytes_ = 0;
};

std::string any_of(const std::vector<std::string>& expressions);

}  // namespace bolide::reply
