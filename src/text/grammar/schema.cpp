#include "text/grammar/schema.h"

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/ebnf.h"
#include "text/grammar/schema_scalars.h"

namespace bolide::grammar {
namespace {

// Under a maxProperties, no more than this many properties that the schema does not name are written.
constexpr int kMaxCountedExtras = 256;

// Without a `type`, a schema that speaks of some types is taken to want one of them.
bool is_meant(const Term& term, std::string_view type) {
  constexpr std::pair<std::string_view, std::string_view> kHints[] = {
      {"properties", "object"}, {"required", "object"},   {"additionalProperties", "object"},
      {"items", "array"},       {"prefixItems", "array"}, {"patternProperties", "object"}};
  bool has_hint = false;
  for (const Json* schema : term) {
    if (keyword(*schema, "type")) return true;
    for (const auto& [name, hinted] : kHints) {
      if (!keyword(*schema, name)) continue;
      if (hinted == type) return true;
      has_hint = true;
    }
  }
  return !has_hint;
}

// A schema that only this array or object satisfies.
Json schema_for(const Json& value) {
  Json parts = value.is_array() ? Json::array() : Json::object(), names = Json::array();
  for (const auto& [name, part] : value.items()) {
    (value.is_array() ? parts[parts.size()] : parts[name])["const"] = part;
    names.push_back(name);
  }
  if (value.is_array())
    return {{"type", "array"}, {"prefixItems", parts}, {"minItems", value.size()}, {"items", false}};
  return {{"type", "object"}, {"properties", parts}, {"required", names}, {"additionalProperties", false}};
}

const Json* item_schema(const Json& schema, std::size_t index) {
  const Json *tuple = keyword(schema, "prefixItems"), *rest = keyword(schema, "items");
  if (rest && rest->is_array()) tuple = std::exchange(rest, keyword(schema, "additionalItems"));
  return tuple && index < tuple->size() ? &(*tuple)[index] : rest;
}

class SchemaWriter {
 public:
  SchemaWriter(std::string_view text, Rules& rules, JsonRules& json, Budget& budget)
      : rules_(rules), json_(json), budget_(budget), document_(text, budget), scalars_(document_, json, budget) {}

  Rule write() {
    const Rule root = rule_for(document_.terms(document_.root()));
    std::vector<Rule> overlaps;
    while (!open_.empty() || overlaps.size() < document_.overlaps().size()) {
      if (open_.empty()) {
        overlaps.push_back(rule_for(document_.overlaps()[overlaps.size()].terms));
        continue;
      }
      const auto& [term, rule] = *open_.back();
      open_.pop_back();
      define(rule, term);
    }
    const std::vector<bool> is_productive = rules_.productive();
    budget_.spend(is_productive.size() * 16);
    for (std::size_t i = 0; i < overlaps.size(); ++i) {
      if (!is_productive[overlaps[i]]) continue;
      document_.fault(ErrorCode::unsupported, *document_.overlaps()[i].owner, "oneOf",
                      "a value could match two of its branches, so it cannot be enforced; anyOf can");
    }
    if (!is_productive[root]) fail(ErrorCode::invalid_argument, "no value that can be generated satisfies the schema");
    return root;
  }

 private:
  struct Member {
    std::string name;
    bool is_required = false;
  };
  // Names that the schema does not list, and the patternProperties that all of them match.
  struct Region {
    Automaton names;
    std::vector<const Json*> matched;
  };

  // The rule is defined later, which is what lets a schema refer to itself.
  Rule rule_for(const Term& term) {
    const auto [entry, is_new] = rules_by_term_.try_emplace(term);
    if (is_new) {
      entry->second = rules_.add();
      open_.push_back(&*entry);
    }
    return entry->second;
  }

  Rule rule_for(const Terms& terms) {
    if (terms.size() == 1) return rule_for(terms[0]);
    const Rule rule = rules_.add();
    for (const Term& term : terms) rules_.extend(rule, {rule_for(term)});
    return rule;
  }

  void require(Terms& terms, const Json* schema) {
    if (schema) terms = document_.both(terms, document_.terms(*schema));
  }

  void define(Rule rule, const Term& term) {
    for (const Json* schema : term) budget_.spend(64 + 16 * schema->size());
    if (term.empty() || !spelled_out_.contains(term.back())) {
      if (const auto values = scalars_.listed_values(term)) return define_values(rule, term, *values);
    }
    const auto wants = [&](std::string_view type) { return allows_type(term, type) && is_meant(term, type); };
    if (wants("null")) rules_.extend(rule, {"\"null\""});
    if (wants("boolean")) {
      rules_.extend(rule, {"\"true\""});
      rules_.extend(rule, {"\"false\""});
    }
    if (wants("integer")) rules_.extend(rule, {scalars_.number(term, !allows_type(term, "number"))});
    if (wants("string")) rules_.extend(rule, {scalars_.string(term)});
    if (wants("array")) define_array(rule, term);
    if (wants("object")) define_object(rule, term);
  }

  void define_values(Rule rule, const Term& term, const std::vector<const Json*>& values) {
    for (const Json* value : values) {
      const std::string text = value->dump();
      if (!value->is_structured()) {
        rules_.extend(rule, {ebnf_literal(text)});
        continue;
      }
      budget_.spend(16 * text.size() + value->size() * value->size());
      Term exact = term;
      exact.push_back(&document_.invent(schema_for(*value)));
      spelled_out_.insert(exact.back());
      rules_.extend(rule, {rule_for(exact)});
    }
  }

  void define_array(Rule rule, const Term& term) {
    const Counts counts(term, "minItems", "maxItems");
    int distinct = 1;  // The items from here on are all alike, and follow a comma.
    for (const Json* schema : term) {
      for (const char* name : {"prefixItems", "items"}) {
        const Json* tuple = keyword(*schema, name);
        if (tuple && tuple->is_array()) distinct = std::max(distinct, static_cast<int>(tuple->size()));
      }
    }
    for (int index = 0; index <= distinct; ++index) {
      const char* const opening = index == 0 ? "\"[\"" : "\"\"";
      if (counts.allow(index)) rules_.extend(rule, {opening, json_.space(), "\"]\""});
      if (counts.is_exceeded_by(std::max(index + 1, counts.least))) return;
      Terms item{{}};
      for (const Json* schema : term) require(item, item_schema(*schema, index));
      Alternative more{index == 0 ? opening : "\",\"", json_.space(), rule_for(item)};
      if (index < distinct) {
        const Rule rest = rules_.add();
        more.emplace_back(rest);
        rules_.extend(std::exchange(rule, rest), std::move(more));
      } else {
        const std::string count = fmt::format("{{{},{}}}", std::max(counts.least - index, 1),
                                              counts.most ? std::to_string(*counts.most - index) : "");
        rules_.extend(rule, {Symbol(rules_.add({std::move(more)}), count), json_.space(), "\"]\""});
      }
    }
  }

  // In the order of `properties`, and then those that only `required` names.
  std::vector<Member> members_of(const Term& term) {
    std::vector<Member> members;
    std::map<std::string, std::size_t> places;
    const auto mention = [&](const std::string& name) -> Member& {
      budget_.spend(32 + name.size());
      const auto [place, is_new] = places.try_emplace(name, members.size());
      return is_new ? members.emplace_back(Member{name}) : members[place->second];
    };
    for (const Json* schema : term) {
      if (const Json* properties = keyword(*schema, "properties")) {
        for (const auto& property : properties->items()) mention(property.key());
      }
    }
    for (const Json* schema : term) {
      if (const Json* required = keyword(*schema, "required")) {
        for (const Json& name : *required) mention(name.get_ref<const std::string&>()).is_required = true;
      }
    }
    return members;
  }

  // What the value of a property must satisfy. `matched` are the patternProperties that apply to it.
  Terms value_of(const Term& term, const std::string* name, const std::vector<const Json*>& matched) {
    Terms value{{}};
    for (const Json* schema : term) {
      const Json* properties = keyword(*schema, "properties");
      const Json* own = name && properties ? keyword(*properties, *name) : nullptr;
      budget_.spend(properties ? properties->size() / 4 : 0);
      require(value, own);
      bool is_additional = !own;
      if (const Json* patterns = keyword(*schema, "patternProperties")) {
        for (const Json& patterned : *patterns) {
          budget_.spend(matched.size() + 1);
          if (std::find(matched.begin(), matched.end(), &patterned) == matched.end()) continue;
          require(value, &patterned);
          is_additional = false;
        }
      }
      if (is_additional) require(value, keyword(*schema, "additionalProperties"));
    }
    return value;
  }

  void for_each_pattern(const Term& term, const std::function<void(const Automaton&, const Json*)>& visit) {
    for (const Json* schema : term) {
      const Json* patterns = keyword(*schema, "patternProperties");
      if (!patterns) continue;
      for (const auto& [regex, value] : patterns->items()) {
        visit(scalars_.pattern(*schema, "patternProperties", regex), &value);
      }
    }
  }

  Rule named_value(const Term& term, const std::string& name, const Automaton& allowed_names) {
    if (!allowed_names.matches(name)) return rules_.add();
    std::vector<const Json*> matched;
    for_each_pattern(term, [&](const Automaton& names, const Json* value) {
      if (names.matches(name)) matched.push_back(value);
    });
    return rule_for(value_of(term, &name, matched));
  }

  // A property that the schema does not name, if there can be one.
  std::optional<Rule> extra_member(const Term& term, const std::vector<Member>& members,
                                   const Automaton& allowed_names) {
    std::vector<Region> regions{{allowed_names, {}}};
    for_each_pattern(term, [&](const Automaton& names, const Json* value) {
      for (Region& region : std::exchange(regions, {})) {
        regions.push_back({region.names.subtract(names, budget_), region.matched});
        region.matched.push_back(value);
        regions.push_back({region.names.intersect(names, budget_), region.matched});
      }
      std::erase_if(regions, [](const Region& region) { return region.names.empty(); });
    });
    std::vector<std::string> taken;
    for (const Member& member : members) taken.push_back(member.name);
    std::optional<Rule> extra;
    for (const Region& region : regions) {
      const Terms value = value_of(term, nullptr, region.matched);
      if (value.empty()) continue;
      const Rule name = json_.string(region.names.subtract(Automaton::of_texts(taken, budget_), budget_));
      if (!extra) extra = rules_.add();
      rules_.extend(*extra, {name, "\":\"", json_.gap(), rule_for(value)});
    }
    return extra;
  }

  void define_object(Rule rule, const Term& term) {
    Automaton allowed_names = Automaton::anything();
    for (const Json* schema : term) {
      const Json* names = keyword(*schema, "propertyNames");
      if (names) allowed_names = allowed_names.intersect(scalars_.names(*schema, *names), budget_);
    }
    const std::vector<Member> members = members_of(term);
    const int named = static_cast<int>(members.size());
    std::vector<Rule> values;
    int required = 0, optional_from = 0;
    for (const Member& member : members) {
      values.push_back(named_value(term, member.name, allowed_names));
      required += member.is_required;
      if (member.is_required) optional_from = static_cast<int>(values.size());
    }
    const std::optional<Rule> extra = extra_member(term, members, allowed_names);
    const Counts counts(term, "minProperties", "maxProperties");
    if (extra && counts.least > required + 1) {
      document_.fault(ErrorCode::unsupported, *term.front(), "minProperties",
                      "it cannot be enforced while properties that the schema does not name could repeat");
    }

    // A place is the first member that may still come, and how many have been written, as far as that matters.
    const int largest =
        counts.most ? std::min(*counts.most, named + kMaxCountedExtras) : std::min(counts.least, named + 1);
    std::map<std::pair<int, int>, Rule> member_rules;
    std::vector<std::pair<int, int>> open;
    const auto member_from = [&](int index, int count) {
      const auto [entry, is_new] = member_rules.try_emplace({index, count});
      if (is_new) {
        entry->second = rules_.add();
        if (!counts.most || count < largest) open.push_back(entry->first);
      }
      return entry->second;
    };
    const auto may_close = [&](int index, int count) { return index >= optional_from && count >= counts.least; };

    if (may_close(0, 0)) rules_.extend(rule, {"\"{\"", json_.space(), "\"}\""});
    rules_.extend(rule, {"\"{\"", json_.space(), member_from(0, 0)});
    while (!open.empty()) {
      const auto [index, count] = open.back();
      open.pop_back();
      if (index == named && !extra) continue;
      const int next_index = std::min(index + 1, named), next_count = std::min(count + 1, largest);
      const Rule member = member_from(index, count);
      const Rule rest = rules_.add({{"\",\"", json_.space(), member_from(next_index, next_count)}});
      if (may_close(next_index, next_count)) rules_.extend(rest, {json_.space(), "\"}\""});
      if (index == named) {
        rules_.extend(member, {*extra, rest});
        continue;
      }
      rules_.extend(member, {ebnf_literal(Json(members[index].name).dump() + ":"), json_.gap(), values[index], rest});
      if (!members[index].is_required) rules_.extend(member, {member_from(next_index, count)});
    }
  }

  Rules& rules_;
  JsonRules& json_;
  Budget& budget_;
  SchemaDocument document_;
  SchemaScalars scalars_;
  std::map<Term, Rule> rules_by_term_;
  std::vector<const std::pair<const Term, Rule>*> open_;
  std::set<const Json*> spelled_out_;  // Each stands for one listed value, at the end of its term.
};

}  // namespace

Rule add_schema(std::string_view text, Rules& rules, JsonRules& json, Budget& budget) {
  return SchemaWriter(text, rules, json, budget).write();
}

}  // namespace bolide::grammar
