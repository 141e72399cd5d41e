#include "weights/safetensors_header.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::int64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::uint64_t kMaxHeaderNumber = std::uint64_t{1} << 60;

// 0 for a type whose size is not known here; nothing reads such a tensor.
int element_bytes(std::string_view dtype) {
  if (dtype == "BOOL" || dtype == "U8" || dtype == "I8" || dtype.starts_with("F8_")) return 1;
  return dtype.ends_with("16") ? 2 : dtype.ends_with("32") ? 4 : dtype.ends_with("64") ? 8 : 0;
}

std::string read_header_text(const File& file) {
  const std::string path = file.path().string();
  if (file.size() < kLengthBytes) {
    fail(ErrorCode::corrupt, "{} is truncated: it needs at least {} bytes, found {}", path, kLengthBytes, file.size());
  }
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::string_view(reinterpret_cast<const char*>(&length), kLengthBytes) == "version ") {
    fail(ErrorCode::corrupt, "{} is a Git LFS pointer of {} bytes, not the weights: run `git lfs pull` in its folder",
         path, file.size());
  }
  if (length > kMaxHeaderBytes) {
    fail(ErrorCode::corrupt, "{} is not a safetensors file: its header should have at most {} bytes, found {}", path,
         kMaxHeaderBytes, length);
  }
  if (std::cmp_greater(length, file.size() - kLengthBytes)) {
    fail(ErrorCode::corrupt, "{} is truncated: its header alone needs {} bytes, found {}", path, kLengthBytes + length,
         file.size());
  }
  std::string text(length, '\0');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(text)));
  return text;
}

TensorEntry read_entry(const std::string& path, const std::string& name, const Json& json, std::int64_t data_offset) {
  const auto sizes = [&](const char* key) {
    const auto is_size = [](const Json& item) {
      return item.is_number_unsigned() && item.get<std::uint64_t>() <= kMaxHeaderNumber;
    };
    if (!json.contains(key) || !json[key].is_array() || !std::all_of(json[key].begin(), json[key].end(), is_size)) {
      fail(ErrorCode::corrupt, "{}: the {} of {} should be a list of integers from 0 to 2^60", path, key, name);
    }
    return json[key].get<std::vector<std::int64_t>>();
  };
  const std::vector<std::int64_t> offsets = sizes("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail(ErrorCode::corrupt, "{}: the data_offsets of {} should be a start and an end, found {}", path, name,
         list_text(offsets));
  }
  if (!json.contains("dtype") || !json["dtype"].is_string()) {
    fail(ErrorCode::corrupt, "{}: the dtype of {} should be a string", path, name);
  }
  TensorEntry entry{name, json["dtype"].get<std::string>(), sizes("shape"), data_offset + offsets[0],
                    offsets[1] - offsets[0]};

  std::int64_t needed = element_bytes(entry.dtype);
  if (needed == 0) return entry;
  for (const std::int64_t size : entry.shape) {
    if (__builtin_mul_overflow(needed, size, &needed)) {
      fail(ErrorCode::corrupt, "{}: the shape of {} is too large: {}", path, name, list_text(entry.shape));
    }
  }
  if (needed != entry.bytes) {
    fail(ErrorCode::corrupt, "{}: {} is {}{} and needs {} bytes, found {}", path, name, entry.dtype,
         list_text(entry.shape), needed, entry.bytes);
  }
  return entry;
}

}  // namespace

std::vector<TensorEntry> read_safetensors_header(const File& file) {
  const std::string path = file.path().string(), text = read_header_text(file);
  const Json header = parse_json(text, "the header of " + path, ErrorCode::corrupt);
  if (!header.is_object()) {
    fail(ErrorCode::corrupt, "the header of {} should be an object, found {}", path, header.type_name());
  }

  const std::int64_t data_offset = kLengthBytes + std::ssize(text);
  std::vector<TensorEntry> entries;
  for (const auto& [name, json] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") entries.push_back(read_entry(path, name, json, data_offset));
  }
  std::ranges::sort(entries, {}, [](const TensorEntry& entry) { return std::pair(entry.offset, entry.bytes); });

  std::int64_t end = data_offset;
  for (const TensorEntry& entry : entries) {
    if (entry.offset != end) {
      fail(ErrorCode::corrupt, "{}: {} should start at byte {}, right after what precedes it, found {}", path,
           entry.name, end, entry.offset);
    }
    end += entry.bytes;
  }
  if (end != file.size()) {
    fail(ErrorCode::corrupt, "{} is {}: its header describes {} bytes, found {}", path,
         end > file.size() ? "truncated" : "too long", end, file.size());
  }
  return entries;
}

}  // namespace bolide
