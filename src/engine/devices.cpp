#include "engine/devices.h"

#include "backends/cpu/cpu_backend.h"
#include "core/error.h"
#include "core/log.h"

#ifdef BOLIDE_WITH_CUDA
#include "backends/cuda/cuda_backend.h"
#endif

namespace bolide {
namespace {

#ifdef BOLIDE_WITH_CUDA
std::vector<DeviceInfo> find_gpus() { return cuda::find_devices(); }
std::unique_ptr<Device> open_gpu() { return cuda::open_device(); }
#else
std::vector<DeviceInfo> find_gpus() { return {}; }
std::unique_ptr<Device> open_gpu() {
  fail(ErrorCode::unsupported, "the device cuda was asked for, but this build has no CUDA back end: rebuild with nvcc");
}
#endif

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = find_gpus();
  devices.insert(devices.begin(), cpu::describe());
  return devices;
}

std::unique_ptr<Device> open_device(const EngineOptions& options) {
  if (options.device == "cuda") return open_gpu();
  if (options.device == "auto") {
    try {
      return open_gpu();
    } catch (const Error& error) {
      if (!find_gpus().empty()) log(LogLevel::warning, "using the CPU, since the GPU is unusable: {}", error.what());
    }
  }
  return cpu::open_device({.threads = options.threads});
}

}  // namespace bolide
