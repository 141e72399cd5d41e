// From a saved adapter to the bytes that one program's kernels read (see ops/adapter_layout.h).
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/mapped_memory.h"
#include "ops/adapter.h"
#include "runtime/program.h"
#include "weights/adapter.h"

namespace bolide {

struct AdapterImage {
  Buffer data;
  std::int64_t bytes = 0;
  std::string digest;  // Of all that decides its effect, scales included.
  std::uint32_t conditions = 0;
  std::vector<LowRankEntry> entries;  // A copy of those in `data`.
  int rank = 0;                       // The highest.
  int virtual_tokens = 0;
  std::int64_t embedding_bytes = 0;  // Of one virtual token. A soft prompt's image holds nothing else.
};

class AdapterPacker {
 public:
  // The program has room for adapters. An image of more than `most_bytes` is refused before anything is read.
  AdapterPacker(const Program& program, const Target& target, std::int64_t most_bytes);

  // Fails unless the adapter fits the model and all its weights are finite. Any thread may call it.
  AdapterImage pack(const PeftAdapter& adapter) const;
  // With all the modules of the model's layers as its targets.
  PeftAdapter random_adapter(int rank) const;

 private:
  struct Site {
    LowRank op;
    LowRankShape shape;
    LowRankLayout layout;
    std::uint32_t condition;
    WeightPtr weight;  // The Linear's.
  };
  // For each part of each site; null where the adapter has none.
  using Targets = std::vector<std::vector<const LowRankUpdate*>>;

  Targets match(const PeftAdapter& adapter) const;
  AdapterImage pack_updates(const Targets& targets) const;
  AdapterImage pack_soft_prompt(const Weight& table) const;
  void allocate(AdapterImage& image) const;

  std::vector<Site> sites_;
  Type embedded_;
  std::int64_t most_bytes_;
};

}  // namespace bolide
