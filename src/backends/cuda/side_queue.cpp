#include "backends/cuda/side_queue.h"

#include <cstring>
#include <deque>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/cuda/check.h"

namespace bolide::cuda {
namespace {

using StreamMark = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, decltype(&cudaEventDestroy)>;

StreamMark mark_end_of(const Queue& queue) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  StreamMark mark(event, cudaEventDestroy);
  check(cudaEventRecord(event, queue.stream()), "queueing a copy");
  return mark;
}

class CopyStream final : public SideQueue {
 public:
  explicit CopyStream(Queue& steps) : steps_(steps) {}

  // Touched before it is registered, since the driver holds up launches for as long as it works.
  Buffer allocate(std::int64_t bytes) override {
    Buffer memory = map_memory(bytes);
    std::memset(memory.get(), 0, bytes);
    check(cudaHostRegister(memory.get(), bytes, cudaHostRegisterDefault), "pinning host memory");
    auto unmap = memory.get_deleter();
    return {memory.release(), [unmap = std::move(unmap)](std::byte* start) {
              cudaHostUnregister(start);
              unmap(start);
            }};
  }

  void start(std::span<const Copy> copies) override {
    if (!copies.empty()) {
      std::vector<void*> targets;
      std::vector<const void*> sources;
      std::vector<std::size_t> sizes;
      for (const Copy& copy : copies) {
        targets.push_back(copy.target);
        sources.push_back(copy.source);
        sizes.push_back(copy.bytes);
      }
      cudaMemcpyAttributes attributes{.srcAccessOrder = cudaMemcpySrcAccessOrderStream,
                                      .flags = cudaMemcpyFlagPreferOverlapWithCompute};
      std::size_t first = 0;
      check(cudaStreamWaitEvent(copies_.stream(), mark_end_of(steps_).get()), "queueing a copy");
      check(cudaMemcpyBatchAsync(targets.data(), sources.data(), sizes.data(), copies.size(), &attributes, &first, 1,
                                 copies_.stream()),
            "queueing a copy");
    }
    pending_.push_back(mark_end_of(copies_));
  }

  std::int64_t finished() override {
    for (; !pending_.empty(); pending_.pop_front(), ++finished_) {
      const cudaError_t status = cudaEventQuery(pending_.front().get());
      if (status == cudaErrorNotReady) break;
      check(status, "copying pages");
    }
    return finished_;
  }

  void wait() noexcept override { cudaStreamSynchronize(copies_.stream()); }

  void precede_device(std::int64_t batch) override {
    if (batch <= finished_) return;
    check(cudaStreamWaitEvent(steps_.stream(), pending_[batch - finished_ - 1].get()), "queueing a step");
  }

 private:
  Queue& steps_;
  Queue copies_;
  std::deque<StreamMark> pending_;  // The ends of the batches.
  std::int64_t finished_ = 0;
};

}  // namespace

std::unique_ptr<SideQueue> side_queue_of(Queue& queue) { return std::make_unique<CopyStream>(queue); }

}  // namespace bolide::cuda
