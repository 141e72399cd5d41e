// Checked access to tokenizer.json, which is megabytes long and read at start-up. This keeps simdjson in one file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

namespace bolide::tokenization {

// A value, or the lack of one; null counts as lacking. Asking for the wrong type fails with the value's name. Nodes
// and their strings, which are valid UTF-8, last as long as their Document.
class Node {
 public:
  explicit operator bool() const { return present_; }
  bool is_string() const;
  bool is_array() const;

  Node operator[](std::string_view key) const;
  std::string_view string() const;
  std::string_view string_or(std::string_view otherwise) const { return present_ ? string() : otherwise; }
  std::string_view character() const;
  bool flag_or(bool otherwise) const;
  double number() const;
  // From 0 to `limit`.
  std::int64_t integer(std::int64_t limit = INT32_MAX) const;
  // The two items of an array.
  std::pair<Node, Node> pair() const;
  // Of an array or an object.
  std::size_t size() const;
  void for_each_item(const std::function<void(const Node&)>& visit) const;
  void for_each_member(const std::function<void(std::string_view, const Node&)>& visit) const;
  // Visits a pipeline stage, if there is one, or the stages that nested Sequences list under `key`.
  void for_each_stage(std::string_view key, const std::function<void(std::string_view, const Node&)>& visit) const;

  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  friend class Document;
  struct Access;

  std::array<std::uint64_t, 2> element_{};
  std::string_view owner_;
  std::string_view name_;
  bool present_ = false;
};

class Document {
 public:
  explicit Document(const std::filesystem::path& path);
  explicit Document(std::string_view text);
  ~Document();

  const Node& root() const { return root_; }

 private:
  struct Storage;
  void parse(std::string_view text, bool is_padded);

  std::unique_ptr<Storage> storage_;
  Node root_;
};

}  // namespace bolide::tokenization
