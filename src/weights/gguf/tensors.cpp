// GGUF's tensors under their Hugging Face names.
#include <algorithm>
#include <cstring>
#include <span>

#include "core/error.h"
#include "weights/gguf/blocks.h"
#include "weights/gguf/parts.h"

namespace bolide::gguf {
namespace {

// Without ".weight" or ".bias". A layer's number stands for the braces.
struct Renaming {
  std::string_view stored;
  std::string_view name;
};

constexpr Renaming kLlamaNames[] = {
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"blk.{}.attn_norm", "model.layers.{}.input_layernorm"},
    {"blk.{}.attn_q", "model.layers.{}.self_attn.q_proj"},
    {"blk.{}.attn_k", "model.layers.{}.self_attn.k_proj"},
    {"blk.{}.attn_v", "model.layers.{}.self_attn.v_proj"},
    {"blk.{}.attn_q_norm", "model.layers.{}.self_attn.q_norm"},
    {"blk.{}.attn_k_norm", "model.layers.{}.self_attn.k_norm"},
    {"blk.{}.attn_output", "model.layers.{}.self_attn.o_proj"},
    {"blk.{}.ffn_norm", "model.layers.{}.post_attention_layernorm"},
    {"blk.{}.ffn_gate", "model.layers.{}.mlp.gate_proj"},
    {"blk.{}.ffn_up", "model.layers.{}.mlp.up_proj"},
    {"blk.{}.ffn_down", "model.layers.{}.mlp.down_proj"},
};

constexpr Renaming kGpt2Names[] = {
    {"token_embd", "transformer.wte"},
    {"position_embd", "transformer.wpe"},
    {"output_norm", "transformer.ln_f"},
    {"output", "lm_head"},
    {"blk.{}.attn_norm", "transformer.h.{}.ln_1"},
    {"blk.{}.attn_qkv", "transformer.h.{}.attn.c_attn"},
    {"blk.{}.attn_output", "transformer.h.{}.attn.c_proj"},
    {"blk.{}.ffn_norm", "transformer.h.{}.ln_2"},
    {"blk.{}.ffn_up", "transformer.h.{}.mlp.c_fc"},
    {"blk.{}.ffn_down", "transformer.h.{}.mlp.c_proj"},
};

// An unknown name stays as it is, and is then reported as unused.
std::string renamed(const std::string& stored, std::span<const Renaming> names) {
  const std::size_t suffix = std::min(stored.rfind('.'), stored.size());
  std::string pattern = stored.substr(0, suffix), layer;
  if (pattern.starts_with("blk.")) {
    layer = pattern.substr(4, pattern.find('.', 4) - 4);
    pattern.replace(4, layer.size(), "{}");
  }
  const auto found = std::ranges::find(names, pattern, &Renaming::stored);
  return found == names.end() ? stored : fmt::format(fmt::runtime(found->name), layer) + stored.substr(suffix);
}

// Llama's converter interleaves the two halves of each query and key head, so that rotary pairs are neighbours.
// `interleaved_rows` is the size of such a head, or 0.
class StoredRows final : public Weight {
 public:
  StoredRows(const std::string& name, const TensorEntry& entry, const TensorType& type, int interleaved_rows)
      : Weight(name, type.dtype, entry.shape, type.format),
        file_(entry.file),
        offset_(entry.offset),
        stored_bytes_(entry.bytes / rows()),
        decode_(type.decode),
        head_(interleaved_rows) {}

  void read(std::int64_t first_row, std::int64_t row_count, std::byte* out) const override {
    if (!decode_ && !head_) return read_stored(first_row, row_count, out);
    constexpr std::int64_t kPieceBytes = 256 << 10;
    const std::int64_t piece_rows = std::min(row_count, kPieceBytes / stored_bytes_ + 1), end = first_row + row_count;
    const auto piece = std::make_unique_for_overwrite<std::byte[]>((piece_rows + 2 * head_) * stored_bytes_);
    for (std::int64_t begin = first_row; begin < end; begin += piece_rows) {
      const std::int64_t piece_end = std::min(begin + piece_rows, end);
      std::int64_t low = rows(), high = 0;
      for (std::int64_t row = begin; row < piece_end; ++row) {
        low = std::min(low, stored_row(row));
        high = std::max(high, stored_row(row));
      }
      read_stored(low, high + 1 - low, piece.get());
      for (std::int64_t row = begin; row < piece_end; ++row, out += row_bytes()) {
        const std::byte* stored = piece.get() + (stored_row(row) - low) * stored_bytes_;
        if (decode_) {
          decode_(stored, columns(), out);
        } else {
          std::memcpy(out, stored, stored_bytes_);
        }
      }
    }
  }

 private:
  std::int64_t stored_row(std::int64_t row) const {
    if (!head_) return row;
    const std::int64_t within = row % head_, half = head_ / 2;
    return row - within + within % half * 2 + within / half;
  }

  void read_stored(std::int64_t first_row, std::int64_t row_count, std::byte* out) const {
    file_->read(offset_ + first_row * stored_bytes_, {out, static_cast<std::size_t>(row_count * stored_bytes_)});
  }

  std::shared_ptr<const File> file_;
  std::int64_t offset_;
  std::int64_t stored_bytes_;
  decltype(TensorType::decode) decode_;
  std::int64_t head_;
};

class RenamedTensors final : public Tensors {
 public:
  RenamedTensors(const Parts& parts, const Config& config) : path_(parts.path.string()) {
    const std::string architecture = parts.header.metadata().text("general.architecture").value_or("");
    if (architecture == "llama") interleaved_rows_ = config.integer("head_dim").value_or(0);
    const auto names = architecture == "gpt2" ? std::span<const Renaming>(kGpt2Names) : kLlamaNames;
    for (const auto& [name, entry] : parts.tensors) {
      if (name != kRopeFactors) tensors_.emplace(renamed(name, names), entry);
    }
  }

  bool stores(const std::string& name) const override { return tensors_.contains(name); }

  std::vector<std::string> stored_names() const override {
    std::vector<std::string> names;
    for (const auto& [name, entry] : tensors_) names.push_back(name);
    return names;
  }

  WeightPtr weight(const std::string& name, const std::vector<std::int64_t>& shape) const override {
    if (!stores(name)) {
      fail(ErrorCode::corrupt, "{}: the metadata calls for {} of shape {}, which is not among the {} tensors", path_,
           name, list_text(shape), tensors_.size());
    }
    const TensorEntry& entry = tensors_.at(name);
    const TensorType& type = type_of(entry, path_);
    if (entry.shape != shape) {
      fail(ErrorCode::corrupt, "{}: the metadata calls for {} of shape {}, found {}", path_, entry.name,
           list_text(shape), list_text(entry.shape));
    }
    if (type.format && shape.size() != 2) {
      fail(ErrorCode::unsupported, "{}: {} is {}, but only matrices may be quantized", path_, entry.name, type.name);
    }
    const bool is_rotated = name.find(".q_proj.") != name.npos || name.find(".k_proj.") != name.npos;
    return std::make_shared<StoredRows>(name, entry, type, is_rotated ? interleaved_rows_ : 0);
  }

  DType main_dtype() const override {
    std::map<DType, std::int64_t> bytes{{DType::f32, 0}};
    for (const auto& [name, entry] : tensors_) {
      const TensorType* type = find_type(entry.type);
      if (!type || type->format) return DType::bf16;
      bytes[type->dtype] += entry.bytes;
    }
    return std::ranges::max_element(bytes, {}, [](const auto& count) { return count.second; })->first;
  }

 private:
  std::string path_;
  int interleaved_rows_ = 0;
  std::map<std::string, TensorEntry> tensors_;
};

}  // namespace

const TensorType& type_of(const TensorEntry& tensor, const std::string& file) {
  if (const TensorType* type = find_type(tensor.type)) return *type;
  fail(ErrorCode::unsupported, "{}: {:.100} has the type {}", file, tensor.name, explain_unsupported_type(tensor.type));
}

std::shared_ptr<const Tensors> translate_tensors(const Parts& parts, const Config& config) {
  return std::make_shared<RenamedTensors>(parts, config);
}

}  // namespace bolide::gguf
