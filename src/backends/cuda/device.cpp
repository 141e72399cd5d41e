#include "backends/cuda/device.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/check.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/loader.h"

namespace bolide::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(cudaStream_t stream, bool timed) : stream_(stream) {
    check(cudaEventCreateWithFlags(&event_, timed ? cudaEventDefault : cudaEventDisableTiming), "making an event");
  }
  ~CudaEvent() override { cudaEventDestroy(event_); }

  void record() override { check(cudaEventRecord(event_, stream_), "queueing a step"); }
  void wait() override { check(cudaEventSynchronize(event_), "running a step"); }
  double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<const CudaEvent&>(earlier).event_, event_),
          "reading a timer");
    return milliseconds / 1e3;
  }

 private:
  cudaStream_t stream_;
  cudaEvent_t event_ = nullptr;
};

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, 0), "reading the GPU's limits");
  return value;
}

// Powers of two, and then multiples of 32, as the kernels' tiles are.
int rounded_up(int count, int limit) {
  if (count == 0) return 0;
  return std::min(limit,
                  count > 64 ? round_up(count, 32) : static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))));
}

}  // namespace

std::vector<DeviceInfo> find_devices() {
  int count = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaDriverGetVersion(&driver);
    if (driver == 0 || status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return {};
    return {{.kind = "cuda", .name = "NVIDIA GPU", .problem = cudaGetErrorString(status)}};
  }
  std::vector<DeviceInfo> devices;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "reading the GPU's limits");
    DeviceInfo& info = devices.emplace_back(DeviceInfo{
        .kind = "cuda", .name = properties.name, .total_bytes = static_cast<std::int64_t>(properties.totalGlobalMem)});
    if (properties.major < 8) {
      info.problem = fmt::format("the CUDA kernels need compute capability 8.0 (A100) or later, found {}.{}",
                                 properties.major, properties.minor);
    }
  }
  return devices;
}

std::unique_ptr<Device> open_device() {
  const std::vector<DeviceInfo> devices = find_devices();
  if (devices.empty()) fail(ErrorCode::not_found, "no NVIDIA GPU was found");
  const DeviceInfo& first = devices.front();
  if (!first.problem.empty()) fail(ErrorCode::unsupported, "cannot use {}: {}", first.name, first.problem);
  return std::make_unique<CudaDevice>(first);
}

const Target& CudaDevice::target() const { return cuda::target(); }

DeviceInfo CudaDevice::info() const {
  std::size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "reading the GPU's free memory");
  DeviceInfo info = info_;
  info.free_bytes = static_cast<std::int64_t>(free);
  return info;
}

// The peaks at the highest clocks, which a card under its power limit does not hold for long.
Ceilings CudaDevice::ceilings(DType dtype) {
  // For each multiprocessor. The large chips of each generation, whose minor version is 0, have more tensor cores.
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  const bool is_large = attribute(cudaDevAttrComputeCapabilityMinor) == 0 && major < 12;
  const double flops_per_clock = dtype == DType::f32 ? 256 : !is_large ? 1024 : major == 8 ? 2048 : 4096;
  return {
      .bytes_per_second = 2e3 * attribute(cudaDevAttrMemoryClockRate) * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
      .flops_per_second = 1e3 * attribute(cudaDevAttrClockRate) * queue_.multiprocessors() * flops_per_clock};
}

Buffer CudaDevice::allocate(std::int64_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), fmt::format("allocating {} bytes", bytes));
  return {static_cast<std::byte*>(memory), [this](std::byte* block) {
            const auto dependent = overflow_rows_.extract(block);
            cudaFree(block);
          }};
}

Buffer CudaDevice::allocate_staging(std::int64_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), fmt::format("allocating {} bytes of pinned host memory", bytes));
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void CudaDevice::load(std::span<const PlacedConstant> constants, std::byte* base) {
  overflow_rows_[base] = load_constants(*this, constants, base);
}

const std::uint8_t* CudaDevice::overflow_rows_of(const void* constant) const {
  return reinterpret_cast<const std::uint8_t*>(overflow_rows_.lower_bound(constant)->second.get());
}

void CudaDevice::copy(void* target, const void* source, std::int64_t bytes) {
  if (bytes > 0) check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, queue_.stream()), "queueing a copy");
  queue_.fence();
}

// In pieces, so that a step's own copies and launches never wait long for the driver or the copy engine.
void CudaDevice::upload(void* target, const void* source, std::int64_t bytes) {
  constexpr std::int64_t kPieceBytes = 1 << 20;
  for (std::int64_t done = 0; done < bytes; done += kPieceBytes) {
    check(cudaMemcpyAsync(static_cast<char*>(target) + done, static_cast<const char*>(source) + done,
                          std::min(kPieceBytes, bytes - done), cudaMemcpyHostToDevice, cudaStreamPerThread),
          "copying to the GPU");
  }
  check(cudaStreamSynchronize(cudaStreamPerThread), "copying to the GPU");
}

std::unique_ptr<Event> CudaDevice::make_event(bool timed) {
  return std::make_unique<CudaEvent>(queue_.stream(), timed);
}

Sizes CudaDevice::bucket(Sizes sizes, Sizes limit) const {
  if (sizes.rows > kMostRecordedRows || sizes.outputs > kMostRecordedRows) return sizes;
  const int rows = rounded_up(sizes.rows, limit.rows);
  return {rows, rounded_up(sizes.outputs, limit.outputs), sizes.single_rows ? rows : 0, sizes.chunks ? rows : 0,
          rounded_up(sizes.adapter_groups, limit.adapter_groups)};
}

CudaDevice::Recording CudaDevice::record(const std::function<void()>& launch) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeRelaxed), "recording a step");
  try {
    launch();
  } catch (...) {
    if (cudaStreamEndCapture(queue_.stream(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(queue_.stream(), &graph), "recording a step");
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  check(status, "recording a step");
  return {executable, cudaGraphExecDestroy};
}

void CudaDevice::run(Sizes bucket, const std::function<void()>& launch) {
  if (bucket.rows > kMostRecordedRows || bucket.outputs > kMostRecordedRows) return launch();
  auto found = recordings_.find(bucket);
  if (found == recordings_.end()) {
    // Each takes memory of the device, and the features of a step combine in very many ways.
    constexpr std::size_t kMostRecordings = 256;
    if (recordings_.size() == kMostRecordings) forget_recordings();
    found = recordings_.emplace(bucket, record(launch)).first;
  }
  check(cudaGraphLaunch(found->second.get(), queue_.stream()), "queueing a step");
}

void CudaDevice::forget_recordings() {
  cudaStreamSynchronize(queue_.stream());
  recordings_.clear();
}

}  // namespace bolide::cuda
