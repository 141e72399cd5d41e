#include "text/tokenizer/document.h"

#include <simdjson.h>

#include <bit>

#include "core/error.h"
#include "core/file.h"
#include "core/json.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {

namespace dom = simdjson::dom;

struct Node::Access {
  static dom::element element(const Node& node) { return std::bit_cast<dom::element>(node.element_); }

  static Node wrap(dom::element element, std::string_view owner, std::string_view name) {
    Node node;
    node.element_ = std::bit_cast<decltype(node.element_)>(element);
    node.owner_ = owner;
    node.name_ = name;
    node.present_ = !element.is_null();
    return node;
  }

  template <class Type>
  static Type get(const Node& node, std::string_view expected) {
    Type value;
    if (!node.present_ || element(node).get(value) != simdjson::SUCCESS) node.refuse(expected);
    return value;
  }
};

bool Node::is_string() const { return present_ && Access::element(*this).is_string(); }
bool Node::is_array() const { return present_ && Access::element(*this).is_array(); }
std::string_view Node::string() const { return Access::get<std::string_view>(*this, "a string"); }
bool Node::flag_or(bool otherwise) const { return present_ ? Access::get<bool>(*this, "true or false") : otherwise; }
double Node::number() const { return Access::get<double>(*this, "a number"); }

Node Node::operator[](std::string_view key) const {
  dom::element child;
  if (Access::get<dom::object>(*this, "an object").at_key(key).get(child) == simdjson::SUCCESS) {
    return Access::wrap(child, name_, key);
  }
  Node absent;
  absent.owner_ = name_;
  absent.name_ = key;
  return absent;
}

std::string_view Node::character() const {
  const std::string_view text = string();
  if (text.empty() || character_at(text, 0).size != text.size()) refuse("one character");
  return text;
}

std::int64_t Node::integer(std::int64_t limit) const {
  const auto value = Access::get<std::int64_t>(*this, "a whole number");
  if (value < 0 || value > limit) refuse(fmt::format("from 0 to {}", limit));
  return value;
}

std::pair<Node, Node> Node::pair() const {
  const auto items = Access::get<dom::array>(*this, "a pair");
  if (items.size() != 2) refuse("a pair");
  auto item = items.begin();
  const Node first = Access::wrap(*item, owner_, name_);
  return {first, Access::wrap(*++item, owner_, name_)};
}

std::size_t Node::size() const {
  return is_array() ? Access::get<dom::array>(*this, "a list").size()
                    : Access::get<dom::object>(*this, "a list or an object").size();
}

void Node::for_each_item(const std::function<void(const Node&)>& visit) const {
  for (const dom::element item : Access::get<dom::array>(*this, "a list")) visit(Access::wrap(item, owner_, name_));
}

void Node::for_each_member(const std::function<void(std::string_view, const Node&)>& visit) const {
  for (const auto [key, value] : Access::get<dom::object>(*this, "an object")) {
    visit(key, Access::wrap(value, name_, key));
  }
}

void Node::for_each_stage(std::string_view key, const std::function<void(std::string_view, const Node&)>& visit) const {
  if (!present_) return;
  const std::string_view type = (*this)["type"].string();
  if (type != "Sequence") return visit(type, *this);
  (*this)[key].for_each_item([&](const Node& stage) { stage.for_each_stage(key, visit); });
}

void Node::refuse(std::string_view expected) const {
  fail(ErrorCode::corrupt, "{}{}{} should be {}, but is {:.60}", owner_, owner_.empty() ? "" : ".",
       name_.empty() ? "the content" : name_, expected,
       present_ ? simdjson::to_string(Access::element(*this)) : "missing");
}

struct Document::Storage {
  dom::document document;
};

Document::Document(const std::filesystem::path& path) : storage_(std::make_unique<Storage>()) {
  constexpr std::int64_t kMaxFileSize = 256 << 20;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const File file(path);
  if (file.size() > kMaxFileSize) {
    fail(ErrorCode::unsupported, "it has {} bytes, but the limit is {}", file.size(), kMaxFileSize);
  }
  simdjson::padded_string buffer(file.size());
  file.read(0, std::as_writable_bytes(std::span(buffer.data(), buffer.size())));
  std::string_view text = buffer;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  parse(text, true);
}

Document::Document(std::string_view text) : storage_(std::make_unique<Storage>()) { parse(text, false); }

void Document::parse(std::string_view text, bool is_padded) {
  dom::parser parser;
  dom::element root;
  simdjson::error_code error = parser.allocate(text.size(), kMaxJsonDepth);
  if (!error) error = parser.parse_into_document(storage_->document, text.data(), text.size(), !is_padded).get(root);
  if (error) fail(ErrorCode::corrupt, "it is not valid JSON: {}", simdjson::error_message(error));
  root_ = Node::Access::wrap(root, "", "");
}

Document::~Document() = default;

}  // namespace bolide::tokenization
