// The methods of strings, lists and dicts. The tables name every method that Python has, because a method hides a
// dict's key of the same name and makes `is defined` true. Those without a function are refused when called.
#include <algorithm>

#include "core/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

template <Side side>
Value strip_method(const Call& call) {
  return Value::string(strip(call.subject.text(), call.optional_text(0), side), call.subject.kind());
}

template <Case style>
Value case_method(const Call& call) {
  return Value::string(change_case(call.subject.text(), style), call.subject.kind());
}

Value list_of_strings(std::vector<Text> parts, Kind kind = Kind::list) {
  Items items;
  for (Text& part : parts) items.push_back(Value::string(std::move(part)));
  return Value::list(std::move(items), kind);
}

template <Side side>
Value split_method(const Call& call) {
  return list_of_strings(split(call.subject.text(), call.optional_text(0), call.limit(1), side));
}

template <Side side>
Value partition_method(const Call& call) {
  const Text& text = call.subject.text();
  std::vector<Text> parts = split(text, &call[0].text(), 1, side);
  if (parts.size() == 1) {
    parts.insert(side == Side::left ? parts.end() : parts.begin(), 2, Text());
  } else {
    parts.insert(parts.begin() + 1, text.slice(parts[0].size(), text.size() - parts[1].size()));
  }
  return list_of_strings(std::move(parts), Kind::tuple);
}

// The part of the subject between the `start` and `end` arguments.
Value searched_part(const Call& call) {
  if (!call.has(1) && !call.has(2)) return call.subject;
  return slice(call.subject, call.value_or(1, Value::none()), call.value_or(2, Value::none()), Value::none());
}

bool has_affix(const Value& text, const Value& affix, Side side) {
  return side == Side::left ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

template <Side side>
Value affix_method(const Call& call) {
  const Value part = searched_part(call);
  if (!call[0].is(Kind::tuple)) return Value::boolean(has_affix(part, call[0], side));
  return Value::boolean(
      std::ranges::any_of(call[0].items(), [&](const Value& affix) { return has_affix(part, affix, side); }));
}

template <Side side>
Value remove_affix_method(const Call& call) {
  if (!has_affix(call.subject, call[0], side)) return call.subject;
  const Text& text = call.subject.text();
  const std::size_t cut = call[0].text().size();
  return Value::string(side == Side::left ? text.slice(cut, text.size()) : text.slice(0, text.size() - cut));
}

template <Side side, bool required>
Value find_method(const Call& call) {
  const Value part = searched_part(call);
  const std::size_t at =
      side == Side::left ? find_text(part.view(), call[0].view()) : part.view().rfind(call[0].view());
  if (at == std::string_view::npos) {
    if (required) fail(ErrorCode::invalid_argument, "the substring was not found");
    return Value::integer(-1);
  }
  const std::size_t skipped = call.has(1) ? slice(call.subject, Value::none(), call[1], Value::none()).length() : 0;
  return Value::integer(skipped + count_characters(part.view().substr(0, at)));
}

Value count_method(const Call& call) {
  const Value part = searched_part(call);
  const std::string_view needle = call[0].view();
  if (needle.empty()) return Value::integer(part.length() + 1);
  return Value::integer((part.text().size() - replace(part.text(), needle, Text(), SIZE_MAX).size()) / needle.size());
}

constexpr Builtin kStringMethods[] = {
    {"strip", "chars", strip_method<Side::both>},
    {"lstrip", "chars", strip_method<Side::left>},
    {"rstrip", "chars", strip_method<Side::right>},
    {"split", "sep maxsplit", split_method<Side::left>},
    {"rsplit", "sep maxsplit", split_method<Side::right>},
    {"splitlines", "keepends",
     [](const Call& call) { return list_of_strings(split_lines(call.subject.text(), call.flag(0))); }},
    {"partition", "sep", partition_method<Side::left>},
    {"rpartition", "sep", partition_method<Side::right>},
    {"startswith", "prefix start end", affix_method<Side::left>},
    {"endswith", "suffix start end", affix_method<Side::right>},
    {"removeprefix", "prefix", remove_affix_method<Side::left>},
    {"removesuffix", "suffix", remove_affix_method<Side::right>},
    {"find", "sub start end", find_method<Side::left, false>},
    {"rfind", "sub start end", find_method<Side::right, false>},
    {"index", "sub start end", find_method<Side::left, true>},
    {"rindex", "sub start end", find_method<Side::right, true>},
    {"count", "sub start end", count_method},
    {"lower", "", case_method<Case::lower>},
    {"upper", "", case_method<Case::upper>},
    {"capitalize", "", case_method<Case::capitalized>},
    {"title", "", case_method<Case::title>},
    {"replace", "old new count",
     [](const Call& call) {
       return Value::string(replace(call.subject.text(), call[0].view(), call[1].text(), call.limit(2)));
     }},
    {"join", "iterable",
     [](const Call& call) {
       const Value parts = call[0].iterate();
       call.context.spend_on(parts);
       return join(parts.items(), call.subject.text());
     }},
    {"format", "*", [](const Call& call) { return Value::string(format_braces(call.subject.text(), call.arguments)); }},
    {"isspace", "",
     [](const Call& call) {
       return Value::boolean(call.subject.truth() && skip_spaces_backward(call.subject.view()) == 0);
     }},
    // clang-format off
    {"casefold"}, {"center"}, {"encode"}, {"expandtabs"}, {"format_map"}, {"isalnum"}, {"isalpha"}, {"isascii"},
    {"isdecimal"}, {"isdigit"}, {"isidentifier"}, {"islower"}, {"isnumeric"}, {"isprintable"}, {"istitle"}, {"isupper"},
    {"ljust"}, {"maketrans"}, {"rjust"}, {"swapcase"}, {"translate"}, {"zfill"},
    // clang-format on
};

Value copy_method(const Call& call) { return call.subject; }

constexpr Builtin kListMethods[] = {
    {"copy", "", copy_method},
    {"count", "value",
     [](const Call& call) {
       const Value& wanted = call[0];
       return Value::integer(
           std::ranges::count_if(call.items(), [&](const Value& item) { return equal(item, wanted); }));
     }},
    {"index", "value",
     [](const Call& call) {
       const Items items = call.items();
       const auto found = std::ranges::find_if(items, [&](const Value& item) { return equal(item, call[0]); });
       if (found == items.end()) fail(ErrorCode::invalid_argument, "the item is not in the list");
       return Value::integer(found - items.begin());
     }},
};

constexpr Builtin kDictMethods[] = {
    {"get", "key default",
     [](const Call& call) {
       const Value* found = call.subject.members().find(call[0]);
       return found ? *found : call.value_or(1, Value::none());
     }},
    {"items", "", [](const Call& call) { return Value::list(item_pairs(call.subject.members()), Kind::view); }},
    {"keys", "", [](const Call& call) { return Value::list(call.items(), Kind::view); }},
    {"values", "",
     [](const Call& call) {
       Items values;
       for (const auto& entry : call.subject.members().entries()) values.push_back(entry.value);
       return Value::list(std::move(values), Kind::view);
     }},
    {"copy", "", copy_method},
    {"fromkeys"},
};

// The sandbox makes these undefined.
constexpr std::string_view kDictMutators[] = {"clear", "pop", "popitem", "setdefault", "update"};

const Builtin* method_of(const Value& subject, std::string_view name) {
  if (subject.is_string()) return find_builtin(kStringMethods, name);
  if (subject.is_indexed()) return find_builtin(kListMethods, name);
  return subject.is(Kind::dict) ? find_builtin(kDictMethods, name) : nullptr;
}

}  // namespace

Value get_attribute(const Value& subject, const Value& name, Context& context) {
  if (subject.is(Kind::undefined)) subject.fail_expecting("a value with attributes");
  if (subject.is(Kind::object)) return subject.as_object().attribute(name);
  if (const Builtin* method = method_of(subject, name.view())) return bind_builtin(*method, subject, context);
  if (std::ranges::count(kDictMutators, name.view()) > 0) return Value::undefined(name);
  return find_item(subject, name);
}

Value get_item(const Value& subject, const Value& key, Context& context) {
  if (subject.is(Kind::undefined)) subject.fail_expecting("a value with items");
  if (subject.is_string()) context.spend_on(subject);
  Value item = find_item(subject, key);
  return item.is(Kind::undefined) && key.is_string() ? get_attribute(subject, key, context) : std::move(item);
}

}  // namespace bolide::jinja
