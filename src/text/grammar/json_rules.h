// The rules for JSON's strings, numbers and white space. Each is added once, however many schemas use it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "text/grammar/rules.h"

namespace bolide::grammar {

class JsonRules {
 public:
  JsonRules(Rules& rules, Budget& budget);

  // Inside brackets and after a comma: nothing, a space, or a new line with its indentation.
  Rule space() const { return space_; }
  // After a colon: nothing or a space.
  Rule gap() const { return gap_; }

  Rule string(int least, std::optional<int> most);
  // Each character has one spelling, unless what follows is unconstrained.
  Rule string(const Automaton& contents);
  Rule number(bool is_integer, const std::optional<Automaton>& allowed);

 private:
  Rule counted_rest(int least, int most);
  // One character of the set as a string holds it, and then `next`.
  void add_spellings(Rule rule, const CharacterSet& characters, Rule next);

  Rules& rules_;
  Budget& budget_;
  Rule space_, gap_, after_string_, escape_, rest_of_string_;
  std::map<std::string, Rule> ways_out_;
  std::map<std::pair<int, int>, Rule> counted_rests_;
};

}  // namespace bolide::grammar
