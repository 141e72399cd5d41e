// Keeps the sampler's records in device memory, apart from the KV cache, so that prefix hits, windows and offloading do
// not concern them. The host can write a record anew at any time: it does when one is full or its sequence has jumped.
//
// records are dealt out of chunks, and a chunk is used again once none of its records is. That needs no waiting, since
// uploads are queued behind the steps that read the old records. Nothing is allocated before the first record.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "decoding/controls.h"
#include "runtime/device.h"

namespace bolide {

class RecordStore {
  struct Chunk {
    Buffer memory;
    std::int64_t size = 0;
    std::int64_t used = 0;
  };

 public:
  // A sequence's hold on its record. Assign {} to let go, and whenever the sequence's earlier tokens change.
  class Lease {
    friend class RecordStore;

    std::shared_ptr<Chunk> chunk_;
    SamplerRecord* record_ = nullptr;
    int position_ = 0;  // Of the next choice.
    int capacity_ = 0;
  };

  explicit RecordStore(Device& device) : device_(device) {}

  // The record for the choice of the token at `position`. `tokens` holds all before it, or all but the last of those.
  // No choice lies at or past `end`. At most one step is in flight. Fails with out_of_memory.
  SamplerRecord* place(Lease& lease, const Controls& controls, std::span<const std::int32_t> tokens, int position,
                       int end);
  // Queues the copies of new records. Called before the step that names them is submitted.
  void upload();

 private:
  struct Upload {
    std::shared_ptr<Chunk> chunk;
    std::int64_t target = 0;
    std::int64_t source = 0;
    std::int64_t bytes = 0;
  };

  void reserve_staging(std::int64_t bytes);
  void reserve_chunk(std::int64_t bytes);

  Device& device_;
  RecordWriter writer_;
  std::vector<std::shared_ptr<Chunk>> chunks_;  // The last is being dealt out.
  std::array<Chunk, 2> staging_;                // The first is being filled; a step in flight may be reading the other.
  std::vector<Upload> uploads_;
};

}  // namespace bolide
