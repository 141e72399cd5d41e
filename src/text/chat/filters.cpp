// Jinja's filters, with the tojson of transformers.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace bolide::jinja {
namespace {

template <Case style>
Value case_filter(const Call& call) {
  const Value text = to_string(call.subject);
  return Value::string(change_case(text.text(), style), text.kind());
}

Value trim_filter(const Call& call) {
  const Value text = to_string(call.subject);
  return Value::string(strip(text.text(), call.optional_text(0), Side::both), text.kind());
}

Value replace_filter(const Call& call) {
  return Value::string(
      replace(to_string(call.subject).text(), to_string(call[0]).view(), to_string(call[1]).text(), call.limit(2)));
}

Value escape_filter(const Call& call) {
  if (call.subject.is(Kind::markup)) return call.subject;
  return Value::string(escape_html(to_string(call.subject).text()), Kind::markup);
}

Text indentation(const Value& width) {
  return width.is_string() ? width.text() : calculate(Operator::multiply, Value::string(" "), width).text();
}

Value indent_filter(const Call& call) {
  const Text margin = indentation(call.value_or(0, Value::integer(4)));
  Text text = call.subject.text(), result = call.flag(1) ? margin : Text();
  text.append("\n");
  const std::vector<Text> lines = split_lines(text, false);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i > 0 && (lines[i].size() > 0 || call.flag(2))) result.append(margin);
    result.append(lines[i]);
  }
  return Value::string(std::move(result), call.subject.kind());
}

Value json_filter(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag(0),
                  .sort_keys = call.flag(3),
                  .item_separator = Text(call.has(1) ? "," : ", "),
                  .key_separator = Text(": ")};
  if (call.has(1)) style.indent = indentation(call[1]);
  if (call.has(2)) {
    const Value separators = call[2].iterate();
    if (separators.length() != 2) call[2].fail_expecting("two separators");
    style.item_separator = separators.items()[0].text();
    style.key_separator = separators.items()[1].text();
  }
  return Value::string(to_json(call.subject, style));
}

Value default_filter(const Call& call) {
  const bool missing = call.subject.is(Kind::undefined) || (call.flag(1) && !call.subject.truth());
  return missing ? call.value_or(0, Value::string("")) : call.subject;
}

// Reads a whole string as Python's int and float do.
template <class Number>
std::optional<Number> parse_number(const Value& text) {
  const Text stripped = strip(text.text(), nullptr, Side::both);
  const std::string_view digits = stripped.view().substr(stripped.view().starts_with('+'));
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> to_real(const Value& value) {
  if (value.is_number() || value.is(Kind::undefined)) return value.as_real();
  return value.is_string() ? parse_number<double>(value) : std::nullopt;
}

Value float_filter(const Call& call) {
  const std::optional<double> number = to_real(call.subject);
  return number ? Value::real(*number) : call.value_or(0, Value::real(0));
}

Value int_filter(const Call& call) {
  if (call.subject.is_integer()) return Value::integer(call.subject.as_integer());
  if (call.subject.is_string()) {
    if (const auto exact = parse_number<std::int64_t>(call.subject)) return Value::integer(*exact);
  }
  const std::optional<double> number = to_real(call.subject);
  if (!number || !std::isfinite(*number)) return call.value_or(0, Value::integer(0));
  return Value::integer(checked_integer(*number));
}

Value round_filter(const Call& call) {
  const Integer precision = call.value_or(0, Value::integer(0)).as_integer();
  if (precision < 0 || precision > 20) fail(ErrorCode::unsupported, "'round' supports precisions from 0 to 20");
  const double number = call.subject.as_real(), scale = std::pow(10.0, static_cast<int>(precision));
  const std::string_view method = call.has(1) ? call[1].view() : "common";
  if (method == "ceil") return Value::real(std::ceil(number * scale) / scale + 0.0);
  if (method == "floor") return Value::real(std::floor(number * scale) / scale);
  if (method != "common") fail(ErrorCode::invalid_argument, "the method of 'round' must be common, ceil or floor");
  if (call.subject.is_integer()) return Value::integer(call.subject.as_integer());
  return Value::real(*to_real(Value::string(fmt::format("{:.{}f}", number, static_cast<int>(precision)))));
}

Value abs_filter(const Call& call) {
  if (!call.subject.is_integer()) return Value::real(std::abs(call.subject.as_real()));
  return Value::integer(std::max(call.subject.as_integer(), -call.subject.as_integer()));
}

// Follows an `attribute` argument such as "function.name" from each item.
Items pick(Items items, const Value& path, Context& context, const Value& otherwise = Value::none()) {
  Items keys;
  if (path.is_string()) {
    const Text dot(".");
    for (Text& part : split(path.text(), &dot, SIZE_MAX, Side::left)) {
      const Value key = Value::string(std::move(part));
      const auto index = parse_number<std::uint64_t>(key);
      keys.push_back(index ? Value::integer(*index) : key);
    }
  } else if (!path.is(Kind::none)) {
    keys.push_back(path);
  }
  for (Value& item : items) {
    for (const Value& key : keys) {
      item = get_item(item, key, context);
      if (item.is(Kind::undefined) && !otherwise.is(Kind::none)) item = otherwise;
    }
  }
  return items;
}

Items picked_items(const Call& call, std::size_t attribute) {
  return pick(call.items(), call.value_or(attribute, Value::none()), call.context);
}

Items sort_keys(const Call& call, const Items& items, const Value& path, bool case_sensitive) {
  Items keys = pick(items, path, call.context);
  for (Value& key : keys) {
    call.context.spend_on_bytes(key.weight() * std::bit_width(keys.size()));
    if (key.is_string() && !case_sensitive) key = Value::string(change_case(key.text(), Case::lower));
  }
  return keys;
}

Value sorted(const Items& items, const Items& keys, bool reverse) {
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t left, std::size_t right) {
    return reverse ? less(keys[right], keys[left]) : less(keys[left], keys[right]);
  });
  Items result;
  for (const std::size_t index : order) result.push_back(items[index]);
  return Value::list(std::move(result));
}

Value sort_filter(const Call& call) {
  if (call.has(2) && call[2].is_string() && call[2].view().find(',') != std::string_view::npos) {
    fail(ErrorCode::unsupported, "sorting by several attributes is not supported");
  }
  const Items items = call.items();
  Items keys = sort_keys(call, items, call.value_or(2, Value::none()), call.flag(1));
  // Jinja's keys are lists here, which lets equal values that have no order be sorted.
  for (Value& key : keys) key = Value::list({key});
  return sorted(items, keys, call.flag(0));
}

Value dictsort_filter(const Call& call) {
  const std::string_view by = call.has(1) ? call[1].view() : "key";
  if (by != "key" && by != "value") fail(ErrorCode::invalid_argument, "'dictsort' sorts by key or by value");
  const Items pairs = item_pairs(call.subject.members());
  return sorted(pairs, sort_keys(call, pairs, Value::integer(by == "value"), call.flag(0)), call.flag(2));
}

template <Operator better>
Value extreme_filter(const Call& call) {
  const Items items = call.items(), keys = sort_keys(call, items, call.value_or(1, Value::none()), call.flag(0));
  std::size_t best = 0;
  for (std::size_t i = 1; i < items.size(); ++i) {
    if (compare(better, keys[i], keys[best])) best = i;
  }
  return items.empty() ? Value() : items[best];
}

Value unique_filter(const Call& call) {
  const Items items = call.items(), keys = sort_keys(call, items, call.value_or(1, Value::none()), call.flag(0));
  const Value present = Value::none();
  Dict seen;
  Items result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (keys[i].is(Kind::list) || keys[i].is(Kind::dict)) keys[i].fail_expecting("a key");
    if (!keys[i].is_string()) call.context.spend(result.size());
    if (seen.find(keys[i])) continue;
    seen.set(keys[i], present);
    result.push_back(items[i]);
  }
  return Value::list(std::move(result), Kind::generator);
}

Value sum_filter(const Call& call) {
  Value total = call.value_or(1, Value::integer(0));
  for (const Value& item : picked_items(call, 0)) total = calculate(Operator::add, std::move(total), item);
  return total;
}

Value join_filter(const Call& call) {
  Items parts = picked_items(call, 1);
  for (Value& part : parts) {
    part = to_string(part);
    call.context.spend_on(part);
  }
  return join(parts, to_string(call.value_or(0, {})).text());
}

// The arguments that `map` and `select` hand on to the filter or test that they name.
Arguments arguments_after(const Call& call, std::size_t count) {
  const Items& positional = call.arguments.positional;
  if (positional.size() < count) fail(ErrorCode::invalid_argument, "a filter lacks its first argument");
  return {{positional.begin() + count, positional.end()}, call.arguments.named};
}

Value map_filter(const Call& call) {
  Items items = call.subject.truth() ? call.items() : Items();
  const Dict& named = call.arguments.named;
  if (const Value* path = named.find("attribute"); path && call.arguments.positional.empty()) {
    const Value* otherwise = named.find("default");
    items = pick(std::move(items), *path, call.context, otherwise ? *otherwise : Value::none());
  } else {
    const Arguments rest = arguments_after(call, 1);
    const std::string_view filter = call.arguments.positional[0].view();
    // This would recurse once for each argument, past the interpreter's limit on depth.
    if (filter == "map" && rest.positional.size() > 8) fail(ErrorCode::unsupported, "'map' is nested too deeply");
    for (Value& item : items) item = apply_filter(filter, item, rest, call.context);
  }
  return Value::list(std::move(items), Kind::generator);
}

Value select_items(const Call& call, bool by_attribute, bool wanted) {
  const Items& positional = call.arguments.positional;
  const bool has_test = positional.size() > by_attribute;
  const Arguments rest = arguments_after(call, by_attribute + has_test);
  const Items items = call.subject.truth() ? call.items() : Items();
  const Items keys = pick(items, by_attribute ? positional[0] : Value::none(), call.context);
  Items result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const bool passes =
        has_test ? apply_test(positional[by_attribute].view(), keys[i], rest, call.context) : keys[i].truth();
    if (passes == wanted) result.push_back(items[i]);
  }
  return Value::list(std::move(result), Kind::generator);
}

Value reverse_filter(const Call& call) {
  if (call.subject.is_string()) return slice(call.subject, Value::none(), Value::none(), Value::integer(-1));
  Items items = call.items();
  std::ranges::reverse(items);
  return Value::list(std::move(items), call.subject.is(Kind::generator) ? Kind::list : Kind::generator);
}

Value end_filter(const Call& call, bool first) {
  if (!first && call.subject.is(Kind::generator)) call.subject.fail_expecting("a sequence");
  const Value all = call.subject.is_string() ? call.subject : call.subject.iterate(1);
  if (!all.is_shared()) call.context.spend_on(all);
  return find_item(all.is(Kind::view) ? Value::list(call.items()) : all, Value::integer(first ? 0 : -1));
}

Value items_filter(const Call& call) {
  return Value::list(call.subject.is(Kind::undefined) ? Items() : item_pairs(call.subject.members()), Kind::generator);
}

Value length_filter(const Call& call) { return Value::integer(call.subject.length()); }

constexpr Builtin kFilters[] = {
    {"trim", "chars", trim_filter},
    {"tojson", "ensure_ascii indent separators sort_keys", json_filter},
    {"length", "", length_filter},
    {"count", "", length_filter},
    {"default", "default_value boolean", default_filter},
    {"d", "default_value boolean", default_filter},
    {"string", "", [](const Call& call) { return to_string(call.subject); }},
    {"safe", "", [](const Call& call) { return Value::string(to_string(call.subject).text(), Kind::markup); }},
    {"escape", "", escape_filter},
    {"e", "", escape_filter},
    {"lower", "", case_filter<Case::lower>},
    {"upper", "", case_filter<Case::upper>},
    {"capitalize", "", case_filter<Case::capitalized>},
    {"title", "", case_filter<Case::words>},
    {"replace", "old new count", replace_filter},
    {"indent", "width first blank", indent_filter},
    {"format", "*",
     [](const Call& call) {
       return Value::string(format_percent(to_string(call.subject).text(), call.arguments.positional));
     }},
    {"int", "default", int_filter},
    {"float", "default", float_filter},
    {"round", "precision method", round_filter},
    {"abs", "", abs_filter},
    {"list", "", [](const Call& call) { return Value::list(call.items()); }},
    {"items", "", items_filter},
    {"first", "", [](const Call& call) { return end_filter(call, true); }},
    {"last", "", [](const Call& call) { return end_filter(call, false); }},
    {"reverse", "", reverse_filter},
    {"join", "d attribute", join_filter},
    {"map", "*", map_filter},
    {"select", "*", [](const Call& call) { return select_items(call, false, true); }},
    {"reject", "*", [](const Call& call) { return select_items(call, false, false); }},
    {"selectattr", "*", [](const Call& call) { return select_items(call, true, true); }},
    {"rejectattr", "*", [](const Call& call) { return select_items(call, true, false); }},
    {"sort", "reverse case_sensitive attribute", sort_filter},
    {"dictsort", "case_sensitive by reverse", dictsort_filter},
    {"unique", "case_sensitive attribute", unique_filter},
    {"min", "case_sensitive attribute", extreme_filter<Operator::less>},
    {"max", "case_sensitive attribute", extreme_filter<Operator::greater>},
    {"sum", "attribute start", sum_filter},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments, Context& context) {
  const Builtin* filter = find_builtin(kFilters, name);
  if (!filter) fail(ErrorCode::unsupported, "the filter '{}' is not supported", name);
  return invoke(*filter, subject, arguments, context);
}

}  // namespace bolide::jinja
