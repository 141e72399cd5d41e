// One Hopper GPU.
#pragma once

#include <map>
#include <memory>
#include <type_traits>

#include "backends/cuda/queue.h"
#include "backends/cuda/side_queue.h"
#include "runtime/device.h"

namespace bolide::cuda {

// Larger steps are launched kernel by kernel, at their exact size: the GPU then takes far longer than the launches.
inline constexpr int kMostRecordedRows = 256;

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(DeviceInfo info) : info_(std::move(info)) {}

  const Target& target() const override;
  DeviceInfo info() const override;
  Ceilings ceilings(DType dtype) override;
  bool is_asynchronous() const override { return true; }

  Buffer allocate(std::int64_t bytes) override;
  Buffer allocate_staging(std::int64_t bytes) override;
  void load(std::span<const PlacedConstant> constants, std::byte* base) override;

  void copy(void* target, const void* source, std::int64_t bytes) override;
  void upload(void* target, const void* source, std::int64_t bytes) override;
  std::unique_ptr<Event> make_event(bool timed) override;
  std::unique_ptr<SideQueue> make_side_queue() override { return side_queue_of(queue_); }

  Sizes bucket(Sizes sizes, Sizes limit) const override;
  void run(Sizes bucket, const std::function<void()>& launch) override;
  void forget_recordings() override;

  Queue& queue() { return queue_; }
  // The exponents of the OverflowRows that go with a loaded constant.
  const std::uint8_t* overflow_rows_of(const void* constant) const;

 private:
  using Recording = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, decltype(&cudaGraphExecDestroy)>;

  Recording record(const std::function<void()>& launch);

  DeviceInfo info_;
  Queue queue_;
  std::map<Sizes, Recording> recordings_;
  // By the base of the constants that they were loaded with. They are freed with it.
  std::map<const void*, Buffer, std::greater<>> overflow_rows_;
};

inline CudaDevice& device_of(const Call& call) { return static_cast<CudaDevice&>(call.device); }

}  // namespace bolide::cuda
