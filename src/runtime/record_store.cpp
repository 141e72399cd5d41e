#include "runtime/record_store.h"

#include <algorithm>
#include <utility>

namespace bolide {
namespace {

constexpr std::int64_t kChunkBytes = 2 << 20;
// A record's room grows with its length, so that writing it anew costs a constant for each token.
constexpr int kLeastRoom = 256, kLengthOverRoom = 8;

}  // namespace

SamplerRecord* RecordStore::place(Lease& lease, const Controls& controls, std::span<const std::int32_t> tokens,
                                  int position, int end) {
  if (!lease.record_ || position != lease.position_ || position > lease.capacity_) {
    lease = {};
    const int known = std::min(static_cast<int>(tokens.size()), position);
    const int room = std::min(std::max(kLeastRoom, known / kLengthOverRoom), end - known);
    const std::span<const std::byte> record =
        writer_.write(controls, tokens.first(known).subspan(controls.first_position), room);
    const std::int64_t bytes = std::ssize(record);
    reserve_staging(bytes);
    reserve_chunk(bytes);

    Chunk& staging = staging_.front();
    lease.chunk_ = chunks_.back();
    lease.record_ = reinterpret_cast<SamplerRecord*>(lease.chunk_->memory.get() + lease.chunk_->used);
    lease.capacity_ = known + room;
    std::ranges::copy(record, staging.memory.get() + staging.used);
    if (uploads_.empty() || uploads_.back().chunk != lease.chunk_) {
      uploads_.push_back({.chunk = lease.chunk_, .target = lease.chunk_->used, .source = staging.used});
    }
    uploads_.back().bytes += bytes;
    lease.chunk_->used += bytes;
    staging.used += bytes;
  }
  lease.position_ = position + 1;
  return lease.record_;
}

void RecordStore::reserve_staging(std::int64_t bytes) {
  Chunk& staging = staging_.front();
  if (staging.used + bytes <= staging.size) return;
  const std::int64_t size = std::max(kChunkBytes, 2 * (staging.used + bytes));
  Buffer memory = device_.allocate_staging(size);
  std::copy_n(staging.memory.get(), staging.used, memory.get());
  staging.memory = std::move(memory);
  staging.size = size;
}

void RecordStore::reserve_chunk(std::int64_t bytes) {
  if (!chunks_.empty() && chunks_.back()->used + bytes <= chunks_.back()->size) return;
  const auto is_free = [&](const auto& chunk) { return chunk.use_count() == 1 && chunk->size >= bytes; };
  if (const auto found = std::ranges::find_if(chunks_, is_free); found != chunks_.end()) {
    std::swap(*found, chunks_.back());
    chunks_.back()->used = 0;
  } else {
    const std::int64_t size = round_up(bytes, kChunkBytes);
    chunks_.push_back(std::make_shared<Chunk>(Chunk{.memory = device_.allocate(size), .size = size}));
  }
}

void RecordStore::upload() {
  if (uploads_.empty()) return;
  for (const Upload& upload : uploads_) {
    device_.copy(upload.chunk->memory.get() + upload.target, staging_.front().memory.get() + upload.source,
                 upload.bytes);
  }
  uploads_.clear();
  std::swap(staging_.front(), staging_.back());
  staging_.front().used = 0;
}

}  // namespace bolide
