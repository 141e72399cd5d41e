#include "runtime/device.h"

namespace bolide {
namespace {

class SharedQueue final : public SideQueue {
 public:
  explicit SharedQueue(Device& device) : device_(device) {}

  Buffer allocate(std::int64_t bytes) override { return map_memory(bytes); }
  void start(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) device_.copy(copy.target, copy.source, copy.bytes);
    ++batches_;
  }
  std::int64_t finished() override { return batches_; }
  void wait() noexcept override {}
  void precede_device(std::int64_t /*batch*/) override {}

 private:
  Device& device_;
  std::int64_t batches_ = 0;
};

}  // namespace

std::unique_ptr<SideQueue> Device::make_side_queue() { return std::make_unique<SharedQueue>(*this); }

}  // namespace bolide
