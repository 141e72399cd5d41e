// A kernel that does nothing. Its attributes tell which of the compiled architectures the driver has chosen.
#pragma once

namespace bolide::cuda {

const void* kernel_for_every_architecture();

}  // namespace bolide::cuda
