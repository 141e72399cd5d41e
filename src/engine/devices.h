// Choosing a back end. This is the only file of the engine that names one.
#pragma once

#include <memory>
#include <vector>

#include "bolide/inspect.h"
#include "bolide/options.h"
#include "runtime/device.h"

namespace bolide {

// The CPU, then each GPU.
std::vector<DeviceInfo> list_devices();

// With "auto", a GPU that is there but cannot be used is passed over with a warning.
std::unique_ptr<Device> open_device(const EngineOptions& options);

}  // namespace bolide
