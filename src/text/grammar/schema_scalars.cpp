#include "text/grammar/schema_scalars.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "text/grammar/numbers.h"
#include "text/grammar/regex.h"
#include "text/grammar/string_formats.h"

namespace bolide::grammar {
namespace {

// No output is this long, so a larger count means the same.
constexpr double kLargestCount = 1 << 24;
// Counting characters multiplies the states of a pattern or a format. Past this many, maxLength is lowered.
constexpr std::size_t kMaxCountingStates = 4096;

bool is_whole(const Json& value) { return value.is_number() && std::fmod(value.get<double>(), 1) == 0; }

std::string spelling(const Json& number) {
  return number.is_number_float() ? plain_decimal(number.get<double>()) : number.dump();
}

// A reader rounds the text to a double, so an exclusive bound becomes the next double, inclusive.
std::string next_inward(const Json& bound, bool is_lower) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  return plain_decimal(std::nextafter(bound.get<double>(), is_lower ? kLargest : -kLargest));
}

void narrow(std::optional<Automaton>& allowed, const Automaton& more, Budget& budget) {
  allowed = allowed.value_or(Automaton::anything()).intersect(more, budget);
}

}  // namespace

Counts::Counts(const Term& term, std::string_view least_keyword, std::string_view most_keyword) {
  const auto count = [](const Json& value) { return static_cast<int>(std::min(value.get<double>(), kLargestCount)); };
  for (const Json* schema : term) {
    if (const Json* value = keyword(*schema, least_keyword)) least = std::max(least, count(*value));
    if (const Json* value = keyword(*schema, most_keyword))
      most = std::min(most.value_or(count(*value)), count(*value));
  }
}

bool allows_type(const Term& term, std::string_view type) {
  const auto covers = [&](const Json& value) {
    const auto& name = value.get_ref<const std::string&>();
    return name == type || (name == "number" && type == "integer");
  };
  return std::all_of(term.begin(), term.end(), [&](const Json* schema) {
    const Json* types = keyword(*schema, "type");
    return !types || std::any_of(types->begin(), types->end(), covers);
  });
}

void SchemaScalars::blaming(const Json& schema, std::string_view name, const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    document_.fault(error.code(), schema, name, error.what());
  }
}

Rule SchemaScalars::shared(const Term& term, std::string key, std::initializer_list<const char*> names,
                           const std::function<Rule()>& add) {
  for (const Json* schema : term) {
    for (const char* name : names) {
      if (const Json* value = keyword(*schema, name)) key += name + value->dump();
    }
    if (!key.ends_with(';')) key += ';';
  }
  budget_.spend(key.size());
  if (const auto known = shared_.find(key); known != shared_.end()) return known->second;
  return shared_[key] = add();
}

const Automaton& SchemaScalars::pattern(const Json& owner, std::string_view name, const std::string& regex) {
  budget_.spend(regex.size());
  if (!patterns_.contains(regex)) {
    blaming(owner, name, [&] { patterns_.emplace(regex, regex_automaton(regex, Match::anywhere, budget_)); });
  }
  return patterns_.at(regex);
}

std::optional<Automaton> SchemaScalars::texts(const Term& term) {
  std::optional<Automaton> allowed;
  for (const Json* schema : term) {
    for (const std::string_view name : {"pattern", "format"}) {
      const Json* value = keyword(*schema, name);
      if (!value) continue;
      std::optional<std::string> regex = value->get<std::string>();
      if (name == "format") blaming(*schema, name, [&] { regex = format_regex(*regex); });
      if (!regex) continue;
      const Automaton& matches = pattern(*schema, name, name == "format" ? "^(" + *regex + ")$" : *regex);
      blaming(*schema, name, [&] { narrow(allowed, matches, budget_); });
    }
  }
  return allowed;
}

Automaton SchemaScalars::texts_of_allowed_length(const Term& term) {
  Automaton allowed = texts(term).value_or(Automaton::anything());
  const Counts length(term, "minLength", "maxLength");
  if (allowed.empty() || (length.least == 0 && !length.most)) return allowed;
  blaming(*term.front(), length.most ? "maxLength" : "minLength", [&] {
    allowed = allowed.intersect(Automaton::of_lengths_from(length.least, budget_), budget_);
    if (!length.most || allowed.empty()) return;
    // Without a loop no text has as many characters as there are states, so nothing is lost below that length.
    const std::size_t states = allowed.states().size();
    const auto affordable = static_cast<int>(std::max(kMaxCountingStates / states, states));
    allowed = allowed.intersect(Automaton::of_lengths(0, std::min(*length.most, affordable), budget_), budget_);
  });
  return allowed;
}

Rule SchemaScalars::string(const Term& term) {
  return shared(term, "string", {"pattern", "format", "minLength", "maxLength"}, [&] {
    const Counts length(term, "minLength", "maxLength");
    return texts(term) ? json_.string(texts_of_allowed_length(term)) : json_.string(length.least, length.most);
  });
}

std::optional<Automaton> SchemaScalars::numbers(const Term& term) {
  std::optional<Automaton> allowed;
  for (const Json* schema : term) {
    for (const bool is_lower : {true, false}) {
      const char* name = is_lower ? "minimum" : "maximum";
      const auto limit = [&](const std::string& bound) {
        blaming(*schema, name,
                [&] { narrow(allowed, (is_lower ? numbers_from : numbers_up_to)(bound, budget_), budget_); });
      };
      const Json* exclusive = keyword(*schema, is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
      if (exclusive && exclusive->is_number()) limit(next_inward(*exclusive, is_lower));
      if (const Json* bound = keyword(*schema, name)) {
        limit(exclusive && *exclusive == true ? next_inward(*bound, is_lower) : spelling(*bound));
      }
    }
    if (const Json* divisor = keyword(*schema, "multipleOf")) {
      blaming(*schema, "multipleOf", [&] { narrow(allowed, multiples_of(spelling(*divisor), budget_), budget_); });
    }
  }
  return allowed;
}

Rule SchemaScalars::number(const Term& term, bool is_integer) {
  return shared(term, is_integer ? "integer" : "number",
                {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
                [&] { return json_.number(is_integer, numbers(term)); });
}

std::optional<std::vector<const Json*>> SchemaScalars::listed_values(const Term& term) {
  std::optional<std::vector<const Json*>> values;
  const auto keep_only = [&](std::vector<const Json*> listed) {
    if (!values) return void(values = std::move(listed));
    budget_.spend(values->size() * listed.size());
    std::erase_if(*values, [&](const Json* value) {
      return std::none_of(listed.begin(), listed.end(), [&](const Json* other) { return *other == *value; });
    });
  };
  for (const Json* schema : term) {
    if (const Json* value = keyword(*schema, "const")) keep_only({value});
    if (const Json* list = keyword(*schema, "enum")) {
      budget_.spend(list->size() * term.size());
      std::vector<const Json*> listed;
      for (const Json& value : *list) listed.push_back(&value);
      keep_only(std::move(listed));
    }
  }
  if (!values || values->empty()) return values;

  const std::optional<Automaton> allowed_texts = texts(term), allowed_numbers = numbers(term);
  const Counts length(term, "minLength", "maxLength");
  std::erase_if(*values, [&](const Json* value) {
    if (!allows_type(term, is_whole(*value) ? "integer" : value->type_name())) return true;
    if (value->is_number()) return allowed_numbers && !allowed_numbers->matches(spelling(*value));
    if (!value->is_string()) return false;
    const auto& text = value->get_ref<const std::string&>();
    budget_.spend(text.size());
    return !length.allow(code_points(text).size()) || (allowed_texts && !allowed_texts->matches(text));
  });
  return values;
}

Automaton SchemaScalars::names(const Json& owner, const Json& schema) {
  Automaton refused = Automaton::anything();
  for (const Term& term : document_.terms(schema)) {
    if (!allows_type(term, "string")) continue;
    const auto values = listed_values(term);
    std::vector<std::string> listed;
    for (const Json* value : values.value_or(std::vector<const Json*>())) {
      if (value->is_string()) listed.push_back(value->get<std::string>());
    }
    const Automaton allowed = values ? Automaton::of_texts(listed, budget_) : texts_of_allowed_length(term);
    blaming(owner, "propertyNames", [&] { refused = refused.subtract(allowed, budget_); });
  }
  return Automaton::anything().subtract(refused, budget_);
}

}  // namespace bolide::grammar
