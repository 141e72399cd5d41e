// Turns the CUDA runtime's status codes into Errors.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "core/error.h"

namespace bolide::cuda {

inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::device, "CUDA failed while {}: {}",
       doing, cudaGetErrorString(status));
}

}  // namespace bolide::cuda
