// What a term of a schema asks of strings and numbers, and which types and listed values it allows.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_rules.h"
#include "text/grammar/schema_document.h"

namespace bolide::grammar {

// The bounds on a length, or on a number of items or properties.
struct Counts {
  Counts(const Term& term, std::string_view least_keyword, std::string_view most_keyword);

  bool allow(std::size_t count) const { return std::cmp_greater_equal(count, least) && !is_exceeded_by(count); }
  bool is_exceeded_by(std::size_t count) const { return most && std::cmp_greater(count, *most); }

  int least = 0;
  std::optional<int> most;
};

// Whether every `type` of the term allows it. A number may be an integer.
bool allows_type(const Term& term, std::string_view type);

class SchemaScalars {
 public:
  SchemaScalars(SchemaDocument& document, JsonRules& json, Budget& budget)
      : document_(document), json_(json), budget_(budget) {}

  Rule string(const Term& term);
  Rule number(const Term& term, bool is_integer);
  // The values of `enum` and `const` that the term allows, or nothing if it has neither. Arrays and objects are not
  // held against the other keywords.
  std::optional<std::vector<const Json*>> listed_values(const Term& term);
  // The names that a propertyNames allows.
  Automaton names(const Json& owner, const Json& schema);
  const Automaton& pattern(const Json& owner, std::string_view name, const std::string& regex);

 private:
  // Absent if nothing constrains them.
  std::optional<Automaton> texts(const Term& term);
  std::optional<Automaton> numbers(const Term& term);
  Automaton texts_of_allowed_length(const Term& term);
  // Blames a keyword if `work` fails.
  void blaming(const Json& schema, std::string_view name, const std::function<void()>& work) const;
  // Terms that agree on these keywords share one rule.
  Rule shared(const Term& term, std::string key, std::initializer_list<const char*> names,
              const std::function<Rule()>& add);

  SchemaDocument& document_;
  JsonRules& json_;
  Budget& budget_;
  std::map<std::string, Automaton> patterns_;
  std::map<std::string, Rule> shared_;
};

}  // namespace bolide::grammar
