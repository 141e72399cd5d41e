#include "backends/cpu/cpu_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "backends/cpu/cpu_backend.h"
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

Buffer CpuDevice::allocate(std::int64_t bytes) {
  const std::size_t length = std::max<std::int64_t>(bytes, 1);
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes of host memory; {} are free", bytes, info().free_bytes);
  }
  madvise(memory, length, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [length](std::byte* start) { munmap(start, length); }};
}

void CpuDevice::load(std::span<const PlacedConstant> constants, std::byte* base) {
  constexpr std::int64_t kPieceBytes = 256 << 10;
  for (const PlacedConstant& placed : constants) {
    const Weight& weight = *placed.constant.weight;
    const std::int64_t piece_rows = divide_up(kPieceBytes, weight.row_bytes());
    pool_.for_each(divide_up(weight.rows(), piece_rows), [&](std::int64_t piece) {
      const std::int64_t first = piece * piece_rows;
      weight.read(first, std::min(piece_rows, weight.rows() - first),
                  base + placed.offset + first * weight.row_bytes());
    });
  }
}

void CpuDevice::copy(void* target, const void* source, std::int64_t bytes) { std::memcpy(target, source, bytes); }

std::unique_ptr<Event> CpuDevice::make_event(bool /*timed*/) { return std::make_unique<ClockEvent>(); }

}  // namespace bolide::cpu
