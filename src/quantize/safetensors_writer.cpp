#include "quantize/safetensors_writer.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/portable.h"

namespace bolide::quantize {
namespace {

std::int64_t bytes_of(const TensorSpec& tensor) {
  return std::reduce(tensor.shape.begin(), tensor.shape.end(), std::int64_t{tensor.type.size}, std::multiplies());
}

}  // namespace

// Tensors' names come from the model files, and need no escaping in JSON.
SafetensorsWriter::SafetensorsWriter(OutputFolder& folder, const std::vector<TensorSpec>& tensors,
                                     std::int64_t max_shard_bytes)
    : folder_(folder) {
  std::vector<std::vector<TensorSpec>> shards;
  std::int64_t room = 0;
  for (const TensorSpec& tensor : tensors) {
    if (bytes_of(tensor) > room) {
      shards.emplace_back();
      room = max_shard_bytes;
    }
    shards.back().push_back(tensor);
    room -= bytes_of(tensor);
    tensor_bytes_ += bytes_of(tensor);
  }
  if (shards.size() == 1) {
    add_shard("model.safetensors", tensors);
    return;
  }
  for (std::size_t i = 0; i < shards.size(); ++i) {
    add_shard(fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size()), std::move(shards[i]));
  }
  std::vector<std::string> entries;
  entries.reserve(places_.size());
  for (const auto& [name, place] : places_) entries.push_back(fmt::format(R"(    "{}": "{}")", name, place.file));
  folder.add("model.safetensors.index.json",
             fmt::format("{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{\n{}\n  }}\n}}\n",
                         tensor_bytes_, fmt::join(entries, ",\n")));
}

void SafetensorsWriter::add_shard(const std::string& file, std::vector<TensorSpec> tensors) {
  // The format allows no gaps, so this order is what aligns every tensor.
  std::ranges::stable_sort(tensors, std::greater(), [](const TensorSpec& tensor) { return tensor.type.size; });
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::int64_t offset = 0;
  for (const TensorSpec& tensor : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", tensor.name,
                          tensor.type.name, fmt::join(tensor.shape, ","), offset, offset + bytes_of(tensor));
    places_[tensor.name] = {file, offset};
    offset += bytes_of(tensor);
  }
  header += '}';
  const std::uint64_t length = round_up(header.size(), 8);
  header.resize(length, ' ');
  header.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  folder_.add(file, header);
  for (const TensorSpec& tensor : tensors) places_[tensor.name].offset += std::ssize(header);
}

void SafetensorsWriter::write(const std::string& tensor, std::int64_t offset, std::span<const std::byte> bytes) const {
  const Place& place = places_.at(tensor);
  folder_.write(place.file, place.offset + offset, bytes);
}

}  // namespace bolide::quantize
