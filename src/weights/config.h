// A checkpoint's config.json or generation_config.json, or an object within one. Reads check type and range, and their
// errors name the file and the key. A key whose value is null counts as absent, except to `is_null`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.h"

namespace bolide {

// Both ends are included. The defaults suit a size or a count.
struct IntegerRange {
  int min = 1;
  int max = 1 << 24;
};

// The defaults suit a positive float32.
struct NumberRange {
  double min = 1e-37;
  double max = 1e38;
};

class Config {
 public:
  static Config read(const std::filesystem::path& file);
  // Errors call the text `file_name`.
  static Config parse(std::string_view text, std::string file_name);

  bool has(std::string_view key) const;
  bool is_null(std::string_view key) const;
  // Whether the key has the value that `json` spells.
  bool equals(std::string_view key, std::string_view json) const;
  bool is_object(std::string_view key) const;
  bool is_text(std::string_view key) const;
  bool empty() const;
  std::vector<std::string> keys() const;

  std::optional<int> integer(std::string_view key, IntegerRange range = {}) const;
  std::optional<double> number(std::string_view key, NumberRange range = {}) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<Config> object(std::string_view key) const;
  // A single value counts as a list of one, and an absent key as an empty list.
  std::vector<int> integers(std::string_view key, IntegerRange range) const;
  std::vector<std::vector<int>> integer_lists(std::string_view key, IntegerRange range) const;
  std::vector<double> numbers(std::string_view key, NumberRange range = {}) const;
  std::vector<std::string> texts(std::string_view key) const;

  // For messages: "config.json: rope_scaling.factor".
  std::string describe(std::string_view key) const { return prefix_ + std::string(key); }
  // Fails with `corrupt`, quoting the key's value: "config.json: head_dim should be even, found 7".
  [[noreturn]] void reject(std::string_view key, std::string_view expected) const;

 private:
  Config(std::shared_ptr<const Json> json, std::string prefix) : json_(std::move(json)), prefix_(std::move(prefix)) {}
  const Json* find(std::string_view key) const;

  std::shared_ptr<const Json> json_;
  std::string prefix_;
};

}  // namespace bolide
