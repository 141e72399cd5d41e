#include "backends/cpu/cpu_device.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/simd/ceilings.h"
#include "backends/cpu/simd/packing.h"
#include "core/error.h"

namespace bolide::cpu {
namespace {

class ClockEvent final : public Event {
 public:
  void record() override { time_ = std::chrono::steady_clock::now(); }
  void wait() override {}
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - static_cast<const ClockEvent&>(earlier).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

}  // namespace

DeviceInfo CpuDevice::info() const { return describe(); }

Ceilings CpuDevice::ceilings(DType dtype) { return simd::measure_ceilings(*this, dtype); }

Buffer CpuDevice::allocate(std::int64_t bytes) { return map_memory(bytes); }

void CpuDevice::load(std::span<const PlacedConstant> constants, std::byte* base) {
  // A thread takes a huge page or more at a time: two threads that touch a new one together would both clear it.
  constexpr std::int64_t kShareBytes = 4 << 20;
  struct Share {
    const PlacedConstant* placed;
    std::int64_t first, end;
  };
  std::vector<Share> shares;
  for (const PlacedConstant& placed : constants) {
    const std::int64_t pieces = simd::piece_count(placed.constant);
    const std::int64_t count = std::min(pieces, divide_up(placed.constant.bytes, kShareBytes));
    for (std::int64_t i = 0; i < count; ++i) shares.push_back({&placed, pieces * i / count, pieces * (i + 1) / count});
  }
  pool_.for_ranges(std::ssize(shares), 1, [&](std::int64_t first, std::int64_t end) {
    for (const Share& share : std::span(shares).subspan(first, end - first)) {
      simd::load_pieces(share.placed->constant, share.first, share.end, base + share.placed->offset, spill_);
    }
  });
}

void CpuDevice::copy(void* target, const void* source, std::int64_t bytes) { std::memcpy(target, source, bytes); }

std::unique_ptr<Event> CpuDevice::make_event(bool /*timed*/) { return std::make_unique<ClockEvent>(); }

}  // namespace bolide::cpu
