// Reading a JSON request so that no field goes unnoticed: each is read, declared harmless or refused by name. A null
// counts as absent. Every failure is a FieldError.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bolide/request.h"
#include "core/json.h"

namespace bolide::server {

// A value in a request, which may be absent, and the path that leads to it.
class Field {
 public:
  static Field parse(std::string_view body);

  explicit operator bool() const { return value_ != nullptr; }
  bool is_boolean() const;
  bool is_string() const;
  bool is_object() const;
  bool is_array() const;
  // An array that starts with a number.
  bool is_number_array() const;
  // Fails if the value is absent.
  const Field& required() const;

  // These give nothing for an absent value, and fail for one of another type.
  std::optional<bool> boolean() const;
  std::optional<std::int64_t> integer() const;
  std::optional<std::int64_t> integer(std::int64_t least, std::int64_t most) const;
  // The bits of a signed or unsigned integer.
  std::optional<std::uint64_t> bits() const;
  std::optional<double> number() const;
  std::optional<std::string> string() const;
  // Any other string is refused as unsupported.
  std::optional<std::string> one_of(std::initializer_list<std::string_view> words) const;
  std::optional<Token> token() const;
  std::vector<Token> tokens() const;
  // One string, or an array of them.
  std::vector<std::string> strings(std::size_t most) const;
  std::vector<Field> elements(std::size_t most) const;
  // In their order, without those that are null.
  std::vector<std::pair<std::string_view, Field>> members(std::size_t most) const;
  std::string object_json() const;
  // "null" for an absent value.
  std::string json() const;

  // Fails with the field's name followed by `complaint`.
  [[noreturn]] void refuse(std::string_view complaint, ErrorCode code = ErrorCode::invalid_argument) const;
  [[noreturn]] void refuse_type(std::string_view expected) const;

 private:
  friend class Fields;

  Field(std::shared_ptr<const Json> value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}
  void check_size(std::size_t most) const;
  Field member(std::string_view name, const Json* value) const;

  std::shared_ptr<const Json> value_;  // Shares ownership of the whole request.
  std::string path_;
};

// A field that Bolide lacks, and a value, as JSON, at which it changes nothing. A field may be listed more than once.
struct NeutralValue {
  std::string_view name;
  std::string_view json;
};

// An object's members. Names passed in must outlive it.
class Fields {
 public:
  // An absent object has no members.
  explicit Fields(Field object);

  Field operator[](std::string_view name);
  // A field that other servers know by other names. It may be given under only one.
  Field any_of(std::initializer_list<std::string_view> names);
  // Tells a null from an absent member.
  bool contains(std::string_view name) const;
  void ignore(std::initializer_list<std::string_view> names);
  // Refuses every member that was neither read nor ignored, unless it has a neutral value.
  void finish(std::initializer_list<NeutralValue> neutral = {}) const;

 private:
  Field object_;
  std::vector<std::string_view> known_;
};

}  // namespace bolide::server
