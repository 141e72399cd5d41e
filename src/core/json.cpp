#include "core/json.h"

#include <nlohmann/json.hpp>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "core/file.h"

namespace bolide {
namespace {

// The library's own builder searches an ordered object for every key that it adds, which is quadratic.
class Builder final : public Json::json_sax_t {
 public:
  Builder(Json& root, std::string_view what, ErrorCode code) : next_(&root), what_(what), code_(code) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_array(std::size_t) override { return open(Json::array()); }
  bool start_object(std::size_t) override { return open(Json::object()); }

  bool key(string_t& name) override {
    Level& level = levels_.back();
    const auto [entry, added] = level.indexes.try_emplace(name, level.members.size());
    if (added) level.members.emplace_back(std::move(name), nullptr);
    next_ = &level.members[entry->second].second;
    return true;
  }

  bool end_object() override {
    Level& level = levels_.back();
    auto& object = level.value->get_ref<Json::object_t&>();
    object.reserve(level.members.size());
    for (auto& [name, value] : level.members) object.emplace_back(std::move(name), std::move(value));
    return end_array();
  }

  bool end_array() override {
    levels_.pop_back();
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(']') + 2);
    // The rest quotes the input, which may be long, private or not UTF-8.
    fail(code_, "{} is not valid JSON: {}", what_, reason.substr(0, reason.find("; last read")).substr(0, 200));
  }

 private:
  struct Level {
    Json* value;
    std::vector<std::pair<std::string, Json>> members;
    std::unordered_map<std::string, std::size_t> indexes;
  };

  Json& place() {
    return !levels_.empty() && levels_.back().value->is_array() ? levels_.back().value->emplace_back() : *next_;
  }

  bool add(Json value) {
    place() = std::move(value);
    return true;
  }

  bool open(Json empty) {
    if (levels_.size() == kMaxJsonDepth) fail(code_, "{} is nested more than {} levels deep", what_, kMaxJsonDepth);
    levels_.push_back({.value = &(place() = std::move(empty))});
    return true;
  }

  Json* next_;
  std::vector<Level> levels_;
  std::string_view what_;
  ErrorCode code_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what, ErrorCode code) {
  Json root;
  Builder builder(root, what, code);
  Json::sax_parse(text, &builder);
  return root;
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string(), ErrorCode::corrupt);
}

}  // namespace bolide
