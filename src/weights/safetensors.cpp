#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "core/error.h"
#include "core/file.h"
#include "core/json.h"
#include "weights/folder.h"
#include "weights/safetensors_header.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";

std::optional<DType> float_type(std::string_view dtype) {
  if (dtype == "F32") return DType::f32;
  if (dtype == "F16") return DType::f16;
  if (dtype == "BF16") return DType::bf16;
  return std::nullopt;
}

// Read rather than mapped, so that the file's pages never count as the process's memory.
class StoredWeight final : public Weight {
 public:
  StoredWeight(std::shared_ptr<const File> file, const TensorEntry& entry, DType dtype, std::vector<std::int64_t> shape)
      : Weight(entry.name, dtype, std::move(shape)), file_(std::move(file)), offset_(entry.offset) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    file_->read(offset_ + first_row * row_bytes(), {out, static_cast<std::size_t>(row_count * row_bytes())});
  }

 private:
  std::shared_ptr<const File> file_;
  std::int64_t offset_;
};

// For each shard, the tensors that the index puts into it.
std::map<std::string, std::set<std::string>> read_index(const std::filesystem::path& file) {
  const Json index = read_json(file);
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    fail(ErrorCode::corrupt, "{} should have an object called weight_map", file.string());
  }
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, value] : index["weight_map"].get_ref<const Json::object_t&>()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    const std::filesystem::path path = shard;
    if (shard.empty() || shard.find('\0') != std::string::npos || path.is_absolute() ||
        std::find(path.begin(), path.end(), "..") != path.end()) {
      fail(ErrorCode::corrupt, "{}: the shard of {} should be a file inside the model's folder, found {}",
           file.string(), name, value.dump());
    }
    shards[path.lexically_normal()].insert(name);
  }
  return shards;
}

[[noreturn]] void fail_without_weights(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) files.insert(entry.path());
  for (const std::filesystem::path& file : files) {
    if (file.extension() == ".safetensors") {
      fail(ErrorCode::not_found, "{} has {}, but neither {} nor {}", folder.string(), file.filename().string(),
           kSingleFile, kIndexFile);
    }
  }
  for (const std::filesystem::path& file : files) {
    if (const auto kind = file.extension(); kind == ".bin" || kind == ".pt" || kind == ".pth" || kind == ".ckpt") {
      fail(ErrorCode::unsupported,
           "{} has no {}, only pickle files such as {}, which can run code when read: convert them to safetensors",
           folder.string(), kSingleFile, file.filename().string());
    }
  }
  fail(ErrorCode::not_found, "{} has no weights: expected {} or {}", folder.string(), kSingleFile, kIndexFile);
}

class Shards final : public Safetensors {
 public:
  Shards(std::filesystem::path folder, const std::string& file) : folder_(std::move(folder)) { add_file(file, {}); }

  explicit Shards(std::filesystem::path folder) : folder_(std::move(folder)) {
    if (is_listed(folder_ / kSingleFile)) {
      add_file(kSingleFile, {});
    } else if (is_listed(folder_ / kIndexFile)) {
      const auto shards = read_index(folder_ / kIndexFile);
      for (const auto& [shard, names] : shards) {
        if (!is_listed(folder_ / shard)) {
          fail(ErrorCode::not_found, "{} lacks {}, one of the {} shards that {} names", folder_.string(), shard,
               shards.size(), kIndexFile);
        }
        add_file(shard, names);
      }
    } else {
      fail_without_weights(folder_);
    }
  }

  bool stores(const std::string& name) const override { return tensors_.contains(name); }

  std::vector<std::string> stored_names() const override {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : tensors_) names.push_back(name);
    return names;
  }

  WeightPtr weight(const std::string& name, const std::vector<std::int64_t>& shape) const override {
    if (!stores(name)) {
      fail(ErrorCode::corrupt, "config.json calls for {} of shape {}, which is not among the {} tensors in {}", name,
           list_text(shape), tensors_.size(), folder_.string());
    }
    const auto& [file, entry] = tensors_.at(name);
    const std::optional<DType> dtype = float_type(entry.dtype);
    if (!dtype) {
      fail(ErrorCode::unsupported, "{}: {} should be F32, F16 or BF16, found {}", file->path().string(), name,
           entry.dtype);
    }
    if (entry.shape != shape) {
      fail(ErrorCode::corrupt, "{}: config.json calls for {} of shape {}, found {}", file->path().string(), name,
           list_text(shape), list_text(entry.shape));
    }
    return std::make_shared<StoredWeight>(file, entry, *dtype, shape);
  }

  const TensorEntry& entry(const std::string& name) const override { return tensors_.at(name).entry; }

  WeightPtr raw_rows(const std::string& name, std::int64_t rows) const override {
    const auto& [file, entry] = tensors_.at(name);
    const DType dtype = float_type(entry.dtype).value_or(entry.dtype == "I32" ? DType::i32 : DType::code);
    return std::make_shared<StoredWeight>(file, entry, dtype, std::vector{rows, entry.bytes / size_of(dtype) / rows});
  }

  DType main_dtype() const override {
    std::map<DType, std::int64_t> bytes{{DType::f32, 0}};
    for (const auto& [name, tensor] : tensors_) {
      if (const auto dtype = float_type(tensor.entry.dtype)) bytes[*dtype] += tensor.entry.bytes;
    }
    return std::ranges::max_element(bytes, {}, [](const auto& count) { return count.second; })->first;
  }

 private:
  struct Stored {
    std::shared_ptr<const File> file;
    TensorEntry entry;
  };

  // Of two tensors with one name, the one in the shard that the index names is kept.
  void add_file(const std::string& shard, std::set<std::string> listed) {
    check_links(folder_, shard);
    const auto file = std::make_shared<const File>(folder_ / shard);
    for (const TensorEntry& entry : read_safetensors_header(*file)) {
      if (listed.erase(entry.name) || !stores(entry.name)) tensors_[entry.name] = {file, entry};
    }
    if (!listed.empty()) {
      fail(ErrorCode::corrupt, "{} lacks {}, which {} puts there", file->path().string(), *listed.begin(), kIndexFile);
    }
  }

  std::filesystem::path folder_;
  std::map<std::string, Stored> tensors_;
};

}  // namespace

std::unique_ptr<Safetensors> open_safetensors(const std::filesystem::path& folder) {
  return std::make_unique<Shards>(folder);
}

std::unique_ptr<Safetensors> open_safetensors_file(const std::filesystem::path& folder, const std::string& name) {
  return std::make_unique<Shards>(folder, name);
}

}  // namespace bolide
