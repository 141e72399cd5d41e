// Large buffers straight from the kernel. They become resident as they are touched, in huge pages where those fit, and
// go back to the kernel when freed, which memory from malloc may never do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace bolide {

using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

// Fails with out_of_memory.
Buffer map_memory(std::int64_t bytes);

}  // namespace bolide
