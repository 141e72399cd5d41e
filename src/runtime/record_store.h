// Keeps the sampler's records in device memory, apart from the KV cache, so that prefix hits, windows and offloading do
// not concern them. The host can write a record anew at any time: it does when one is full or its sequence has jumped.
//
// All lie in one block, which the memory plan leaves room for and the first record allocates. A record's place is used
// again at once, since uploads are queued behind the steps that read the old one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "decoding/controls.h"
#include "runtime/device.h"

namespace bolide {

class RecordStore {
 public:
  // A sequence's hold on its record, which ends before the store does. Assign {} to let go, and whenever the sequence's
  // earlier tokens change.
  class Lease {
   public:
    // Whether it found no room. It then gets no record until it has been let go of.
    bool is_denied() const { return is_denied_; }

   private:
    friend class RecordStore;

    std::shared_ptr<SamplerRecord> record_;
    int position_ = 0;  // Of the next choice.
    int capacity_ = 0;
    bool is_denied_ = false;
  };

  // The size of the block, for so many sequences at once.
  static std::int64_t bytes_for(int sequences);

  explicit RecordStore(Device& device, int sequences = 1) : device_(device), size_(bytes_for(sequences)) {}

  // The record for the choice of the token at `position`. `tokens` holds all before it, or all but the last of those.
  // No choice lies at or past `end`. At most one step is in flight. Returns null if other records have taken the room,
  // and fails with out_of_memory if there will never be any.
  SamplerRecord* place(Lease& lease, const Controls& controls, std::span<const std::int32_t> tokens, int position,
                       int end);
  // Queues the copies of new records. Called before the step that names them is submitted.
  void upload();

 private:
  struct Staging {
    Buffer memory;
    std::int64_t size = 0;
    std::int64_t used = 0;
  };

  struct Upload {
    std::int64_t target = 0;
    std::int64_t source = 0;
    std::int64_t bytes = 0;
  };

  // Null if there is no room.
  std::shared_ptr<SamplerRecord> store(std::span<const std::byte> record);
  std::optional<std::int64_t> find_gap(std::int64_t from, std::int64_t bytes) const;
  void reserve_staging(std::int64_t bytes);

  Device& device_;
  const std::int64_t size_;
  RecordWriter writer_;
  Buffer memory_;
  std::map<std::int64_t, std::int64_t> taken_;  // From where to where.
  std::int64_t next_ = 0;                       // The newest record's end, so that one copy serves a step's records.
  std::array<Staging, 2> staging_;              // The first is being filled; a step in flight may be reading the other.
  std::vector<Upload> uploads_;
};

}  // namespace bolide
