// The CUDA back end. It is part of the build only if BOLIDE_WITH_CUDA is defined.
#pragma once

#include <memory>
#include <vector>

#include "runtime/device.h"

namespace bolide::cuda {

// Needs no GPU.
const Target& target();

// The GPUs that the driver shows; none if there is no driver. `free_bytes` is known only for the one that is opened.
std::vector<DeviceInfo> find_devices();

// Opens the first GPU. Fails with the reason if there is none that Bolide can use.
std::unique_ptr<Device> open_device();

}  // namespace bolide::cuda
