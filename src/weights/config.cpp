#include "weights/config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/file.h"

namespace bolide {
namespace {

// Python writes infinities and NaN as bare words, which JSON does not allow. They become strings.
std::string quote_python_floats(std::string_view text) {
  std::string result;
  for (bool in_string = false; !text.empty();) {
    std::size_t length = in_string && text.front() == '\\' ? 2 : 1;
    std::string_view quote;
    if (text.front() == '"') in_string = !in_string;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (!in_string && text.starts_with(word)) {
        length = word.size();
        quote = "\"";
      }
    }
    result.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return result;
}

bool is_number_in(const Json& value, NumberRange range) {
  return value.is_number() && value.get<double>() >= range.min && value.get<double>() <= range.max;
}

bool is_integer_in(const Json& value, IntegerRange range) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number >= range.min && number <= range.max && number == std::floor(number);
}

}  // namespace

Config Config::read(const std::filesystem::path& file) { return parse(read_file(file), file.string()); }

Config Config::parse(std::string_view text, std::string file_name) {
  auto json = std::make_shared<const Json>(parse_json(quote_python_floats(text), file_name, ErrorCode::corrupt));
  if (!json->is_object()) fail(ErrorCode::corrupt, "{} should hold an object, found {}", file_name, json->type_name());
  return {std::move(json), std::move(file_name) + ": "};
}

const Json* Config::find(std::string_view key) const {
  const auto entry = json_->find(std::string(key));
  return entry == json_->end() || entry->is_null() ? nullptr : &*entry;
}

bool Config::has(std::string_view key) const { return find(key) != nullptr; }

bool Config::is_null(std::string_view key) const { return !has(key) && json_->contains(std::string(key)); }

bool Config::equals(std::string_view key, std::string_view json) const {
  return has(key) && *find(key) == parse_json(json, key, ErrorCode::internal);
}

bool Config::is_object(std::string_view key) const { return has(key) && find(key)->is_object(); }

bool Config::is_text(std::string_view key) const { return has(key) && find(key)->is_string(); }

bool Config::empty() const { return json_->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> result;
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) result.push_back(key);
  }
  return result;
}

void Config::reject(std::string_view key, std::string_view expected) const {
  const std::string found = has(key) ? find(key)->dump(-1, ' ', /*ensure_ascii=*/true) : "nothing";
  fail(ErrorCode::corrupt, "{} should be {}, found {:.100}", describe(key), expected, found);
}

std::optional<int> Config::integer(std::string_view key, IntegerRange range) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!is_integer_in(*value, range)) reject(key, fmt::format("an integer from {} to {}", range.min, range.max));
  return value->get<int>();
}

std::optional<double> Config::number(std::string_view key, NumberRange range) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!is_number_in(*value, range)) reject(key, fmt::format("a number from {} to {}", range.min, range.max));
  return value->get<double>();
}

std::optional<bool> Config::flag(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_boolean()) reject(key, "true or false");
  return value->get<bool>();
}

std::optional<std::string> Config::text(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_string()) reject(key, "a string");
  return value->get<std::string>();
}

std::optional<Config> Config::object(std::string_view key) const {
  const Json* value = find(key);
  if (!value) return std::nullopt;
  if (!value->is_object()) reject(key, "an object");
  return Config({json_, value}, describe(key) + ".");
}

// The library iterates over a single value as over a list of one.
std::vector<int> Config::integers(std::string_view key, IntegerRange range) const {
  std::vector<int> result;
  if (!has(key)) return result;
  for (const Json& item : *find(key)) {
    if (!is_integer_in(item, range)) reject(key, fmt::format("a list of integers from {} to {}", range.min, range.max));
    result.push_back(item.get<int>());
  }
  return result;
}

std::vector<std::vector<int>> Config::integer_lists(std::string_view key, IntegerRange range) const {
  std::vector<std::vector<int>> result;
  if (!has(key)) return result;
  for (const Json& list : *find(key)) {
    result.emplace_back();
    for (const Json& item : list) {
      if (!is_integer_in(item, range))
        reject(key, fmt::format("lists of integers from {} to {}", range.min, range.max));
      result.back().push_back(item.get<int>());
    }
  }
  return result;
}

std::vector<double> Config::numbers(std::string_view key, NumberRange range) const {
  std::vector<double> result;
  if (!has(key)) return result;
  for (const Json& item : *find(key)) {
    if (!is_number_in(item, range)) reject(key, fmt::format("a list of numbers from {} to {}", range.min, range.max));
    result.push_back(item.get<double>());
  }
  return result;
}

std::vector<std::string> Config::texts(std::string_view key) const {
  std::vector<std::string> result;
  if (!has(key)) return result;
  for (const Json& item : *find(key)) {
    if (!item.is_string()) reject(key, "a list of strings");
    result.push_back(item.get<std::string>());
  }
  return result;
}

}  // namespace bolide
