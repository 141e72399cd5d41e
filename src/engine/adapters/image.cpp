#include "engine/adapters/image.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "core/error.h"
#include "core/quantized.h"
#include "ops/rank_classes.h"
#include "weights/tensors.h"

namespace bolide {
namespace {

constexpr std::int64_t kRunAlignment = 256;

std::vector<float> float_rows(const Weight& weight, std::int64_t first, std::int64_t count) {
  std::vector<std::byte> stored(count * weight.row_bytes());
  weight.read(first, count, stored.data());
  std::vector<float> values(count * weight.columns());
  convert(stored.data(), weight.dtype(), values.data(), DType::f32, std::ssize(values));
  return values;
}

std::vector<std::byte> finite_in(DType dtype, std::vector<float> values, const Weight& source) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  convert(values.data(), DType::f32, bytes.data(), dtype, std::ssize(values));
  convert(bytes.data(), dtype, values.data(), DType::f32, std::ssize(values));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(ErrorCode::corrupt, "{} has values that are not finite in {}", source.name(), name_of(dtype));
  }
  return bytes;
}

// A matrix of the image, which starts as zeros.
struct PanelMatrix {
  void write(int first_row, const std::vector<std::byte>& dense, int dense_columns) const {
    std::vector<std::int64_t> places(dense_columns);
    for (int column = 0; column < dense_columns; ++column) places[column] = shape.at(0, column, columns);
    const auto scatter = [&]<int kSize>() {
      const std::byte *next = dense.data(), *end = next + dense.size();
      for (int row = first_row; next != end; ++row) {
        std::byte* const out = data + shape.at(row, 0, columns) * kSize;
        for (const std::int64_t place : places) {
          std::memcpy(out + place * kSize, next, kSize);
          next += kSize;
        }
      }
    };
    dtype == DType::f32 ? scatter.operator()<4>() : scatter.operator()<2>();
  }

  std::byte* data;
  PanelShape shape;
  DType dtype;
  int columns;
};

// The model's copy may be in another type, or quantized, so rows need only be alike.
bool resembles(const WeightPtr& own, const Weight& saved) {
  constexpr std::int64_t kRowsAtOnce = 64;
  const double tolerance = own->format() ? 0.5 : 0.01;
  const WeightPtr values = dequantized(own);
  if (saved.shape() != own->shape()) return false;
  for (std::int64_t first = 0; first < saved.rows(); first += kRowsAtOnce) {
    const std::int64_t count = std::min(kRowsAtOnce, saved.rows() - first), width = saved.columns();
    const std::vector<float> ours = float_rows(*values, first, count), theirs = float_rows(saved, first, count);
    for (std::int64_t row = 0; row < count; ++row) {
      // What float16 loses of tiny values does not count.
      double size = 1e-10 * static_cast<double>(width), error = 0;
      for (std::int64_t i = row * width; i < (row + 1) * width; ++i) {
        size += double{theirs[i]} * theirs[i];
        error += double{ours[i] - theirs[i]} * (ours[i] - theirs[i]);
      }
      if (!(error <= tolerance * tolerance * size)) return false;
    }
  }
  return true;
}

}  // namespace

AdapterPacker::AdapterPacker(const Program& program, const Target& target, std::int64_t most_bytes)
    : most_bytes_(most_bytes) {
  const Graph& graph = program.graph;
  for (auto node = graph.nodes.begin(); node != graph.nodes.end(); ++node) {
    if (node->as<InsertEmbeddings>()) embedded_ = graph.type(node->input(0));
    if (const LowRank* op = node->as<LowRank>()) {
      sites_.push_back({*op, low_rank_shape(graph, *node), target.low_rank_layout(op->weights), node->condition,
                        graph.value(std::next(node)->input(Linear::weight)).weight});
    }
  }
}

AdapterPacker::Targets AdapterPacker::match(const PeftAdapter& adapter) const {
  struct Module {
    std::int64_t features = 0;
    const Site* site = nullptr;
    const LowRankUpdate* update = nullptr;
  };
  std::map<std::string, Module> modules;
  for (const Site& site : sites_) {
    for (const LinearOrigin::Part& part : site.op.origin.parts) {
      modules[part.module].features += part.rows;
      modules[part.module].site = &site;
    }
  }
  for (const auto& [name, update] : adapter.updates) {
    // Some checkpoints leave out the name that transformers gives the model's body.
    constexpr std::string_view kBody = "transformer.";
    auto found = modules.find(name);
    if (found == modules.end() && name.starts_with(kBody)) found = modules.find(name.substr(kBody.size()));
    if (found == modules.end() || found->second.update) {
      fail(ErrorCode::invalid_argument, "the adapter targets {:.200}, but the model has no such linear layer", name);
    }
    Module& module = found->second;
    if (update.down->columns() != module.site->shape.depth || update.up->rows() != module.features) {
      fail(ErrorCode::invalid_argument, "the model's {} has {} inputs and {} outputs, but the adapter's has {} and {}",
           name, module.site->shape.depth, module.features, update.down->columns(), update.up->rows());
    }
    if (update.down->rows() > kMaxRank) {
      fail(ErrorCode::unsupported, "the rank of {} should be at most {}, found {}", name, kMaxRank,
           update.down->rows());
    }
    if (update.base && !resembles(module.site->weight, *update.base)) {
      fail(ErrorCode::unsupported, "{} differs from the model's own weight, which an adapter cannot replace",
           update.base->name());
    }
    module.update = &update;
  }
  Targets targets;
  for (const Site& site : sites_) {
    auto& updates = targets.emplace_back();
    for (const LinearOrigin::Part& part : site.op.origin.parts) updates.push_back(modules.at(part.module).update);
  }
  return targets;
}

void AdapterPacker::allocate(AdapterImage& image) const {
  if (image.bytes > most_bytes_) {
    fail(ErrorCode::out_of_memory, "the adapter needs {} bytes, but adapter_memory (--lora-memory) is only {}",
         image.bytes, most_bytes_);
  }
  image.data = map_memory(image.bytes);
}

AdapterImage AdapterPacker::pack_updates(const Targets& targets) const {
  AdapterImage image{.bytes = std::ssize(sites_) * std::int64_t{sizeof(LowRankEntry)},
                     .entries = std::vector<LowRankEntry>(sites_.size())};
  for (std::size_t i = 0; i < sites_.size(); ++i) {
    const Site& site = sites_[i];
    LowRankEntry& entry = image.entries[i];
    std::int64_t up_elements = 0;
    for (std::size_t part = 0; part < targets[i].size(); ++part) {
      const int rank = targets[i][part] ? static_cast<int>(targets[i][part]->down->rows()) : 0;
      entry.ranks[part] = round_up(rank, kRankTile);
      up_elements += site.layout.up.elements(site.shape.part_features[part], entry.ranks[part]);
      image.rank = std::max(image.rank, rank);
    }
    if (entry.total_rank() > 0) image.conditions |= site.condition;
    if (entry.total_rank() > kLowTotalRank) image.conditions |= kHighRanks;
    const int size = size_of(site.op.weights);
    entry.down = round_up(image.bytes, kRunAlignment);
    entry.up = entry.down + site.layout.down.elements(entry.total_rank(), site.shape.depth) * size;
    image.bytes = entry.up + up_elements * size;
  }
  allocate(image);

  for (std::size_t i = 0; i < sites_.size(); ++i) {
    const auto& [op, shape, layout, condition, weight] = sites_[i];
    const LowRankEntry& entry = image.entries[i];
    // Field by field, since padding would enter the digest.
    auto* stored = reinterpret_cast<LowRankEntry*>(image.data.get()) + op.site;
    stored->down = entry.down;
    stored->up = entry.up;
    std::ranges::copy(entry.ranks, stored->ranks);

    const PanelMatrix down{image.data.get() + entry.down, layout.down, op.weights, shape.depth};
    std::byte* up = image.data.get() + entry.up;
    for (int part = 0, first_rank = 0; part < std::ssize(targets[i]); first_rank += entry.ranks[part++]) {
      const LowRankUpdate* update = targets[i][part];
      if (!update) continue;
      const int rank = static_cast<int>(update->down->rows()), features = shape.part_features[part];
      std::vector<float> values = float_rows(*update->down, 0, rank);
      if (const auto& scales = op.origin.input_scales) {
        for (std::size_t at = 0; at < values.size(); ++at) values[at] /= (*scales)[at % scales->size()];
      }
      down.write(first_rank, finite_in(op.weights, std::move(values), *update->down), shape.depth);
      values = float_rows(*update->up, op.origin.parts[part].first_row, features);
      for (float& value : values) value *= update->scale;
      PanelMatrix{up, layout.up, op.weights, entry.ranks[part]}.write(
          0, finite_in(op.weights, std::move(values), *update->up), rank);
      up += layout.up.elements(features, entry.ranks[part]) * size_of(op.weights);
    }
  }
  return image;
}

AdapterImage AdapterPacker::pack_soft_prompt(const Weight& table) const {
  if (table.columns() != embedded_.width()) {
    fail(ErrorCode::invalid_argument, "the model's embeddings have {} columns, but the soft prompt's have {}",
         embedded_.width(), table.columns());
  }
  AdapterImage image{.virtual_tokens = static_cast<int>(table.rows()), .embedding_bytes = embedded_.bytes({.rows = 1})};
  image.bytes = image.virtual_tokens * image.embedding_bytes;
  allocate(image);
  std::ranges::copy(finite_in(embedded_.dtype, float_rows(table, 0, table.rows()), table), image.data.get());
  return image;
}

AdapterImage AdapterPacker::pack(const PeftAdapter& adapter) const {
  AdapterImage image = adapter.soft_prompt ? pack_soft_prompt(*adapter.soft_prompt) : pack_updates(match(adapter));
  const XXH128_hash_t hash = XXH3_128bits_withSeed(image.data.get(), image.bytes, image.virtual_tokens);
  image.digest = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  return image;
}

PeftAdapter AdapterPacker::random_adapter(int rank) const {
  const std::unique_ptr<Tensors> tensors = random_tensors(DType::bf16, 0.02f);
  PeftAdapter adapter;
  for (const Site& site : sites_) {
    if (site.shape.on_outputs) continue;
    for (const auto& [module, first_row, rows] : site.op.origin.parts) {
      adapter.updates[module] = {.down = tensors->weight(module + ".lora_A", {rank, site.shape.depth}),
                                 .up = tensors->weight(module + ".lora_B", {first_row + rows, rank})};
    }
  }
  return adapter;
}

}  // namespace bolide
