// The host as a Device. Work is done by the time the call that queued it returns.
#pragma once

#include "backends/cpu/simd/routines.h"
#include "core/thread_pool.h"
#include "runtime/device.h"

namespace bolide::cpu {

// Of the tuned path and of the reference.
inline constexpr int kPageSize = 32;

class CpuDevice final : public Device {
 public:
  CpuDevice(const Target& target, const simd::Routines& routines, int threads)
      : target_(target), routines_(routines), pool_(threads) {}

  static CpuDevice& of(const Call& call) { return static_cast<CpuDevice&>(call.device); }
  const simd::Routines& routines() const { return routines_; }
  ThreadPool& pool() { return pool_; }

  const Target& target() const override { return target_; }
  DeviceInfo info() const override;
  Ceilings ceilings(DType dtype) override;
  bool is_asynchronous() const override { return false; }

  // A page becomes resident when it is first touched.
  Buffer allocate(std::int64_t bytes) override;
  Buffer allocate_staging(std::int64_t bytes) override { return allocate(bytes); }
  void load(std::span<const PlacedConstant> constants, std::byte* base) override;

  void copy(void* target, const void* source, std::int64_t bytes) override;
  void upload(void* target, const void* source, std::int64_t bytes) override { copy(target, source, bytes); }
  std::unique_ptr<Event> make_event(bool timed) override;

 private:
  const Target& target_;
  simd::Routines routines_;
  ThreadPool pool_;
  simd::Spill spill_;  // Of all that was ever loaded.
};

}  // namespace bolide::cpu
