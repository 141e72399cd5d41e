#include "core/mapped_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/error.h"
#include "core/host.h"

namespace bolide {

Buffer map_memory(std::int64_t bytes) {
  const std::size_t length = std::max<std::int64_t>(bytes, 1);
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes of host memory; {} are free", bytes,
         host_memory().available_bytes);
  }
  madvise(memory, length, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [length](std::byte* start) { munmap(start, length); }};
}

}  // namespace bolide
