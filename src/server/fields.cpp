#include "server/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>

#include "server/failure.h"

namespace bolide::server {
namespace {

constexpr std::size_t kLongestNameShown = 100;

// Strings and containers may be long, so only their type is shown.
std::string describe(const Json& value) {
  if (value.is_number() || value.is_boolean() || value.is_null()) return value.dump();
  return fmt::format("{} {}", value.is_string() ? "a" : "an", value.type_name());
}

bool is_token_id(const Json& value) {
  return value.is_number_unsigned() && value.get<std::uint64_t>() <= std::numeric_limits<Token>::max();
}

}  // namespace

Field Field::parse(std::string_view body) {
  return {std::make_shared<const Json>(parse_json(body, "the request body", ErrorCode::invalid_argument)), ""};
}

bool Field::is_boolean() const { return value_ && value_->is_boolean(); }

bool Field::is_object() const { return value_ && value_->is_object(); }

bool Field::is_string() const { return value_ && value_->is_string(); }

bool Field::is_array() const { return value_ && value_->is_array(); }

bool Field::is_number_array() const { return is_array() && !value_->empty() && value_->front().is_number(); }

const Field& Field::required() const {
  if (!value_) refuse("is required");
  return *this;
}

std::optional<bool> Field::boolean() const {
  if (!value_) return std::nullopt;
  if (!value_->is_boolean()) refuse_type("true or false");
  return value_->get<bool>();
}

std::optional<std::uint64_t> Field::bits() const {
  if (!value_) return std::nullopt;
  if (value_->is_number_integer()) return value_->get<std::uint64_t>();
  // Some clients hold every number as a float, and write 16 as 16.0.
  const double real = value_->is_number() ? value_->get<double>() : 0.5;
  if (real != std::trunc(real) || std::abs(real) > 0x1p53) refuse_type("an integer");
  return static_cast<std::int64_t>(real);
}

std::optional<std::int64_t> Field::integer() const {
  const std::optional<std::int64_t> value = bits();
  if (value && *value < 0 && value_->is_number_unsigned()) refuse_type("an integer below 2^63");
  return value;
}

std::optional<std::int64_t> Field::integer(std::int64_t least, std::int64_t most) const {
  const std::optional<std::int64_t> value = integer();
  if (value && (*value < least || *value > most)) refuse_type(fmt::format("from {} to {}", least, most));
  return value;
}

std::optional<double> Field::number() const {
  if (!value_) return std::nullopt;
  if (!value_->is_number()) refuse_type("a number");
  return value_->get<double>();
}

std::optional<std::string> Field::string() const {
  if (!value_) return std::nullopt;
  if (!value_->is_string()) refuse_type("a string");
  return value_->get<std::string>();
}

std::optional<std::string> Field::one_of(std::initializer_list<std::string_view> words) const {
  std::optional<std::string> word = string();
  if (!word || std::ranges::find(words, *word) != words.end()) return word;
  std::string list;
  for (const std::string_view& allowed : words) {
    list.append(list.empty() ? "" : &allowed + 1 == words.end() ? " or " : ", ") += allowed;
  }
  refuse(fmt::format("must be {}, but is '{}'", list, word->substr(0, kLongestNameShown)), ErrorCode::unsupported);
}

std::optional<Token> Field::token() const {
  if (!value_) return std::nullopt;
  if (!is_token_id(*value_)) refuse_type("a token id");
  return value_->get<Token>();
}

std::vector<Token> Field::tokens() const {
  if (!value_) return {};
  if (!value_->is_array()) refuse_type("an array of token ids");
  std::vector<Token> ids;
  ids.reserve(value_->size());
  for (const Json& id : *value_) {
    if (!is_token_id(id)) {
      Field({value_, &id}, fmt::format("{}[{}]", path_, ids.size())).refuse_type("a token id");
    }
    ids.push_back(id.get<Token>());
  }
  return ids;
}

std::vector<std::string> Field::strings(std::size_t most) const {
  if (is_string()) return {*string()};
  if (value_ && !is_array()) refuse_type("a string or an array of strings");
  std::vector<std::string> all;
  for (const Field& element : elements(most)) all.push_back(*element.string());
  return all;
}

void Field::check_size(std::size_t most) const {
  if (value_->size() > most) refuse(fmt::format("may have at most {} entries, but has {}", most, value_->size()));
}

std::vector<Field> Field::elements(std::size_t most) const {
  if (!value_) return {};
  if (!value_->is_array()) refuse_type("an array");
  check_size(most);
  std::vector<Field> fields;
  for (const Json& element : *value_) {
    fields.push_back(Field({value_, &element}, fmt::format("{}[{}]", path_, fields.size())));
  }
  return fields;
}

std::vector<std::pair<std::string_view, Field>> Field::members(std::size_t most) const {
  if (!value_) return {};
  if (!value_->is_object()) refuse_type("an object");
  check_size(most);
  std::vector<std::pair<std::string_view, Field>> all;
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) all.emplace_back(name, member(name, &value));
  }
  return all;
}

std::string Field::json() const { return value_ ? value_->dump() : "null"; }

std::string Field::object_json() const {
  if (!value_) return "";
  if (!value_->is_object()) refuse_type("an object");
  return value_->dump();
}

void Field::refuse(std::string_view complaint, ErrorCode code) const {
  const std::string subject = path_.empty() ? "the request body" : "'" + path_ + "'";
  throw FieldError(code, path_, fmt::format("{} {}", subject, complaint));
}

void Field::refuse_type(std::string_view expected) const {
  refuse(fmt::format("must be {}, but is {}", expected, value_ ? describe(*value_) : "missing"));
}

Field Field::member(std::string_view name, const Json* value) const {
  std::string path = path_.empty() ? "" : path_ + '.';
  path += name.substr(0, kLongestNameShown);
  return {{value_, value && !value->is_null() ? value : nullptr}, std::move(path)};
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (object_ && !object_.value_->is_object()) object_.refuse_type("an object");
}

Field Fields::operator[](std::string_view name) {
  known_.push_back(name);
  return object_.member(name, contains(name) ? &*object_.value_->find(name) : nullptr);
}

Field Fields::any_of(std::initializer_list<std::string_view> names) {
  Field found = (*this)[*names.begin()];
  for (const std::string_view name : std::span(names).subspan(1)) {
    Field other = (*this)[name];
    if (other && found) other.refuse(fmt::format("is another name for '{}': give only one", found.path_));
    if (other) found = std::move(other);
  }
  return found;
}

bool Fields::contains(std::string_view name) const { return object_ && object_.value_->contains(name); }

void Fields::ignore(std::initializer_list<std::string_view> names) {
  known_.insert(known_.end(), names.begin(), names.end());
}

void Fields::finish(std::initializer_list<NeutralValue> neutral) const {
  if (!object_) return;
  for (const auto& [name, value] : object_.value_->get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::find(known_, name) != known_.end()) continue;
    std::string allowed;
    bool harmless = false;
    for (const NeutralValue& candidate : neutral) {
      if (candidate.name != name) continue;
      harmless |= value == parse_json(candidate.json, name, ErrorCode::internal);
      allowed += fmt::format("{}{}", allowed.empty() ? " or set it to " : " or ", candidate.json);
    }
    if (!harmless)
      object_.member(name, &value).refuse("is not supported: leave it out" + allowed, ErrorCode::unsupported);
  }
}

}  // namespace bolide::server
