#include "engine/adapters/memory.h"

#include <map>
#include <mutex>
#include <optional>

namespace bolide {

class AdapterMemory::Ledger {
 public:
  explicit Ledger(std::int64_t capacity) : capacity_(capacity) {}

  // Takes the first gap that is large enough.
  std::optional<std::int64_t> take(std::int64_t bytes) {
    constexpr std::int64_t kAlignment = 256;
    const std::lock_guard lock(mutex_);
    std::int64_t offset = 0;
    for (const auto& [begin, end] : taken_) {
      if (begin - offset >= bytes) break;
      offset = round_up(end, kAlignment);
    }
    if (offset + bytes > capacity_) return std::nullopt;
    taken_[offset] = offset + bytes;
    return offset;
  }

  void release(std::int64_t offset) {
    const std::lock_guard lock(mutex_);
    taken_.erase(offset);
  }

  int count() const {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(taken_.size());
  }

 private:
  const std::int64_t capacity_;
  mutable std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> taken_;
};

AdapterMemory::AdapterMemory(Device& device, std::int64_t bytes)
    : device_(device),
      memory_(bytes > 0 ? device.allocate(bytes) : Buffer()),
      ledger_(std::make_shared<Ledger>(bytes)) {}

std::shared_ptr<const DeviceAdapter> AdapterMemory::place(const AdapterImage& image) {
  const std::optional<std::int64_t> offset = ledger_->take(image.bytes);
  if (!offset) return nullptr;
  const std::shared_ptr<DeviceAdapter> adapter(new DeviceAdapter, [ledger = ledger_, offset](DeviceAdapter* gone) {
    ledger->release(*offset);
    delete gone;
  });
  adapter->image = memory_.get() + *offset;
  adapter->conditions = image.conditions;
  adapter->entries = image.entries;
  adapter->virtual_tokens = image.virtual_tokens;
  adapter->embedding_bytes = image.embedding_bytes;
  device_.upload(memory_.get() + *offset, image.data.get(), image.bytes);
  return adapter;
}

int AdapterMemory::count() const { return ledger_->count(); }

}  // namespace bolide
