#include "weights/gguf/header.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "core/portable.h"
#include "weights/gguf/blocks.h"
#include "weights/tensors.h"

namespace bolide::gguf {
namespace {

constexpr std::uint64_t kMaxHeaderBytes = 256 << 20, kMaxEntries = 1 << 16, kMaxListItems = 1 << 22;
constexpr std::uint32_t kBoolType = 7, kStringType = 8, kListType = 9;

template <class Value>
Value value_at(const char* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

struct NumberType {
  int bytes = 0;
  double (*read)(const char*) = nullptr;
};

template <class Value>
constexpr NumberType kNumber{sizeof(Value), [](const char* at) { return static_cast<double>(value_at<Value>(at)); }};

// By GGUF's number for the type.
constexpr NumberType kNumberTypes[] = {
    kNumber<std::uint8_t>,
    kNumber<std::int8_t>,
    kNumber<std::uint16_t>,
    kNumber<std::int16_t>,
    kNumber<std::uint32_t>,
    kNumber<std::int32_t>,
    kNumber<float>,
    kNumber<std::uint8_t>,
    {},
    {},
    kNumber<std::uint64_t>,
    kNumber<std::int64_t>,
    kNumber<double>,
};

}  // namespace

// The header does not give its own size, so more of the file is read whenever the parser runs out.
class Header::Parser {
 public:
  Parser(Header& header, const std::filesystem::path& path, std::string name)
      : header_(header), file_(std::make_shared<const File>(path)), name_(std::move(name)) {}

  void run() {
    if (const std::string_view magic = take(std::min<std::int64_t>(file_->size(), 4)); magic != "GGUF") {
      fail(ErrorCode::corrupt, "{} should begin with GGUF, found {} (it has {} bytes)", name_, json_string(magic),
           file_->size());
    }
    if (const auto version = next<std::uint32_t>(); version != 2 && version != 3) {
      fail(ErrorCode::unsupported, "{} should be little-endian GGUF of version 2 or 3, found version {}", name_,
           version);
    }
    const std::uint64_t tensors = next_count("tensors", kMaxEntries), keys = next_count("metadata keys", kMaxEntries);
    read_metadata(keys);
    for (std::uint64_t i = 0; i < tensors; ++i) header_.tensors_.push_back(next_tensor());
  }

  void place_tensors() {
    constexpr std::string_view kAlignment = "general.alignment";
    const std::int64_t alignment = header_.metadata_->integer(kAlignment).value_or(32);
    if (!std::has_single_bit<std::uint64_t>(alignment)) header_.metadata_->reject(kAlignment, "a power of two");
    const std::int64_t start = round_up(static_cast<std::int64_t>(position_), alignment);
    std::ranges::stable_sort(header_.tensors_, {}, &TensorEntry::offset);
    std::int64_t end = 0;
    for (TensorEntry& tensor : header_.tensors_) {
      if (tensor.offset < end || tensor.offset > std::int64_t{1} << 56 || tensor.offset % alignment != 0) {
        fail(ErrorCode::corrupt, "{}: the offset of {:.100} should be a multiple of {} from {} on, found {}", name_,
             tensor.name, alignment, end, tensor.offset);
      }
      end = tensor.offset + tensor.bytes;
      tensor.offset += start;
    }
    if (end > 0 && start + end > file_->size()) {
      fail(ErrorCode::corrupt, "{} is truncated: its tensors need {} bytes, and the file has {}", name_, start + end,
           file_->size());
    }
  }

 private:
  // Valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > header_.bytes_.size() - position_) read_more(count);
    position_ += count;
    return {header_.bytes_.data() + position_ - count, count};
  }

  void read_more(std::uint64_t count) {
    const auto size = static_cast<std::uint64_t>(file_->size());
    if (count > size - position_) {
      fail(ErrorCode::corrupt, "{} is truncated: its header needs {} bytes at byte {}, and the file has {}", name_,
           count, position_, size);
    }
    if (position_ + count > kMaxHeaderBytes) {
      fail(ErrorCode::unsupported, "{} has a header of at least {} bytes, but the limit is {}", name_,
           position_ + count, kMaxHeaderBytes);
    }
    std::string& bytes = header_.bytes_;
    const std::size_t known = bytes.size();
    bytes.resize(std::min({position_ + count + (1 << 20), size, kMaxHeaderBytes}));
    file_->read(static_cast<std::int64_t>(known), std::as_writable_bytes(std::span(bytes).subspan(known)));
  }

  template <class Value>
  Value next() {
    return value_at<Value>(take(sizeof(Value)).data());
  }
  std::string_view next_string() { return take(next<std::uint64_t>()); }

  std::uint64_t next_count(std::string_view what, std::uint64_t limit) {
    const auto count = next<std::uint64_t>();
    if (count > limit) fail(ErrorCode::corrupt, "{} claims {} {}, but the limit is {}", name_, count, what, limit);
    return count;
  }

  const NumberType& number_type(std::uint32_t type, const std::string& key) const {
    if (type >= std::size(kNumberTypes) || !kNumberTypes[type].read) {
      fail(ErrorCode::corrupt, "{}: {:.100} should hold numbers or strings, found type {}", name_, key, type);
    }
    return kNumberTypes[type];
  }

  // As JSON.
  std::string next_value(const std::string& key) {
    const auto type = next<std::uint32_t>();
    if (type == kStringType) return json_string(next_string());
    if (type == kListType) return fmt::format(R"({{"items":{}}})", next_list(key).count);
    const NumberType& number = number_type(type, key);
    const double value = number.read(take(number.bytes).data());
    if (type == kBoolType) return value != 0 ? "true" : "false";
    return std::isfinite(value) ? fmt::format("{}", value) : fmt::format("\"{}\"", value);
  }

  const List& next_list(const std::string& key) {
    List& list = header_.lists_[key];
    list.type = next<std::uint32_t>();
    list.count = next_count(fmt::format("items in {:.100}", key), kMaxListItems);
    list.position = position_;
    if (list.type == kStringType) {
      for (std::size_t i = 0; i < list.count; ++i) next_string();
    } else {
      take(list.count * number_type(list.type, key).bytes);
    }
    return list;
  }

  void read_metadata(std::uint64_t count) {
    std::string json;
    std::set<std::string> seen;
    for (std::uint64_t i = 0; i < count; ++i) {
      const auto [key, is_new] = seen.emplace(next_string());
      if (!is_new) fail(ErrorCode::corrupt, "{} has the key {:.100} twice", name_, *key);
      json += fmt::format("{}{}:{}", i ? "," : "", json_string(*key), next_value(*key));
    }
    header_.metadata_ = Config::parse("{" + json + "}", name_);
  }

  TensorEntry next_tensor() {
    TensorEntry tensor{.name = std::string(next_string()), .file = file_};
    const auto rank = next<std::uint32_t>();
    if (rank < 1 || rank > 4) {
      fail(ErrorCode::corrupt, "{}: {:.100} should have 1 to 4 dimensions, found {}", name_, tensor.name, rank);
    }
    for (std::uint32_t i = 0; i < rank; ++i) tensor.shape.insert(tensor.shape.begin(), next<std::int64_t>());
    tensor.type = next<std::uint32_t>();
    tensor.offset = next<std::int64_t>();

    constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;
    std::int64_t elements = 1;
    for (const std::int64_t size : tensor.shape) {
      if (size < 1 || size > kMaxElements / elements) {
        fail(ErrorCode::corrupt, "{}: {:.100} has the impossible shape {}", name_, tensor.name,
             list_text(tensor.shape));
      }
      elements *= size;
    }
    if (const TensorType* type = find_type(tensor.type)) {
      if (tensor.shape.back() % type->block_columns != 0) {
        fail(ErrorCode::corrupt, "{}: {:.100} is {}, so its rows should be whole blocks of {}, found {} columns", name_,
             tensor.name, type->name, type->block_columns, tensor.shape.back());
      }
      tensor.bytes = elements / type->block_columns * type->block_bytes;
    }
    return tensor;
  }

  Header& header_;
  std::shared_ptr<const File> file_;
  std::string name_;
  std::size_t position_ = 0;
};

Header::Header(const std::filesystem::path& path) {
  Parser parser(*this, path, path.string());
  parser.run();
  parser.place_tensors();
}

Header::Header(const std::filesystem::path& path, const std::string& name) { Parser(*this, path, name).run(); }

const Header::List* Header::find_list(std::string_view key, bool of_strings) const {
  if (!metadata_->has(key)) return nullptr;
  const auto found = lists_.find(key);
  if (found == lists_.end() || (found->second.type == kStringType) != of_strings) {
    metadata_->reject(key, of_strings ? "a list of strings" : "a list of numbers");
  }
  return &found->second;
}

std::vector<std::string_view> Header::strings(std::string_view key) const {
  const List* list = find_list(key, true);
  if (!list) return {};
  std::vector<std::string_view> items(list->count);
  const char* next = bytes_.data() + list->position;
  for (std::string_view& item : items) {
    item = {next + sizeof(std::uint64_t), value_at<std::uint64_t>(next)};
    next = item.data() + item.size();
  }
  return items;
}

std::vector<double> Header::numbers(std::string_view key) const {
  const List* list = find_list(key, false);
  if (!list) return {};
  const NumberType& type = kNumberTypes[list->type];
  std::vector<double> items(list->count);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = type.read(&bytes_[list->position + i * type.bytes]);
  return items;
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace bolide::gguf
