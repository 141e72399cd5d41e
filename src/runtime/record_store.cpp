#include "runtime/record_store.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

namespace bolide {
namespace {

constexpr std::int64_t kLeastStagingBytes = 2 << 20;
// Enough for penalties on some 6,000 distinct tokens in every sequence.
constexpr std::int64_t kBytesPerSequence = 128 << 10, kLeastStoreBytes = 64 << 20, kMostStoreBytes = 256 << 20;
// So many of the largest records fit, since the beams of a search need theirs together.
constexpr int kFewestRecords = 16;
// A record's room grows with its length, so that writing it anew costs little for each token.
constexpr int kLeastRoom = 256, kMostRoom = 16384, kLengthOverRoom = 32;

}  // namespace

std::int64_t RecordStore::bytes_for(int sequences) {
  return std::clamp(sequences * kBytesPerSequence, kLeastStoreBytes, kMostStoreBytes);
}

SamplerRecord* RecordStore::place(Lease& lease, const Controls& controls, std::span<const std::int32_t> tokens,
                                  int position, int end) {
  if (lease.is_denied_) return nullptr;
  if (!lease.record_ || position != lease.position_ || position > lease.capacity_) {
    lease = {};
    const int known = std::min(static_cast<int>(tokens.size()), position);
    const int room = std::min(std::clamp(known / kLengthOverRoom, kLeastRoom, kMostRoom), end - known);
    lease.record_ = store(writer_.write(controls, tokens.first(known).subspan(controls.first_position), room));
    lease.capacity_ = known + room;
    lease.is_denied_ = !lease.record_;
  }
  lease.position_ = position + 1;
  return lease.record_.get();
}

std::shared_ptr<SamplerRecord> RecordStore::store(std::span<const std::byte> record) {
  const std::int64_t bytes = std::ssize(record);
  if (bytes > size_ / kFewestRecords) {
    fail(ErrorCode::out_of_memory,
         "the request's penalties, bans and no_repeat_ngram_size need {} bytes of the device, and the limit is {}",
         bytes, size_ / kFewestRecords);
  }
  if (!memory_) memory_ = device_.allocate(size_);
  std::optional<std::int64_t> offset = find_gap(taken_.empty() ? 0 : next_, bytes);
  if (!offset) offset = find_gap(0, bytes);
  if (!offset) return nullptr;

  reserve_staging(bytes);
  Staging& staging = staging_.front();
  std::ranges::copy(record, staging.memory.get() + staging.used);
  if (uploads_.empty() || *offset != next_) uploads_.push_back({.target = *offset, .source = staging.used});
  uploads_.back().bytes += bytes;
  staging.used += bytes;
  taken_[*offset] = next_ = *offset + bytes;
  return {reinterpret_cast<SamplerRecord*>(memory_.get() + *offset),
          [this, begin = *offset](SamplerRecord*) { taken_.erase(begin); }};
}

// No record begins before `from` and ends after it.
std::optional<std::int64_t> RecordStore::find_gap(std::int64_t from, std::int64_t bytes) const {
  for (auto next = taken_.lower_bound(from); next != taken_.end() && next->first - from < bytes; ++next) {
    from = next->second;
  }
  return from + bytes <= size_ ? std::optional(from) : std::nullopt;
}

void RecordStore::reserve_staging(std::int64_t bytes) {
  Staging& staging = staging_.front();
  if (staging.used + bytes <= staging.size) return;
  const std::int64_t size = std::max(kLeastStagingBytes, 2 * (staging.used + bytes));
  Buffer memory = device_.allocate_staging(size);
  std::copy_n(staging.memory.get(), staging.used, memory.get());
  staging.memory = std::move(memory);
  staging.size = size;
}

void RecordStore::upload() {
  if (uploads_.empty()) return;
  for (const Upload& upload : uploads_) {
    device_.copy(memory_.get() + upload.target, staging_.front().memory.get() + upload.source, upload.bytes);
  }
  uploads_.clear();
  std::swap(staging_.front(), staging_.back());
  staging_.front().used = 0;
}

}  // namespace bolide
