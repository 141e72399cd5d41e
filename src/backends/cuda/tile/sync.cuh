// Ordering between kernels, blocks of a cluster, and warps. Before Hopper, kernels run one after another and every
// cluster is one block.
#pragma once

#include "backends/cuda/tile/elements.cuh"

namespace bolide::cuda {

// See queue.h for what may come before the wait.
BOLIDE_DEVICE void let_next_kernel_start() {
  if constexpr (kIsHopper) asm volatile("griddepcontrol.launch_dependents;");
}
BOLIDE_DEVICE void wait_for_inputs() {
  if constexpr (kIsHopper) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// For a kernel that has nothing to do before its inputs are there.
BOLIDE_DEVICE void begin_kernel() {
  let_next_kernel_start();
  wait_for_inputs();
}

// Synchronizes the block's first, second or third 128 threads. A barrier number held in a register would reserve
// all 16.
BOLIDE_DEVICE void sync_warpgroup() {
  if (threadIdx.x < 128) {
    asm volatile("bar.sync 1, 128;" ::: "memory");
  } else if (threadIdx.x < 256) {
    asm volatile("bar.sync 2, 128;" ::: "memory");
  } else {
    asm volatile("bar.sync 3, 128;" ::: "memory");
  }
}

// Synchronizes the block's first kThreads threads.
template <int kThreads>
BOLIDE_DEVICE void sync_first_threads() {
  asm volatile("bar.sync 4, %0;" ::"n"(kThreads) : "memory");
}

// The same without a branch, after which the compiler would not know what the lanes agree on.
BOLIDE_DEVICE void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
BOLIDE_DEVICE int cluster_size() { return __clusterSizeInBlocks(); }
BOLIDE_DEVICE int cluster_rank() { return __clusterRelativeBlockRank(); }

// Threads that have exited are not waited for.
BOLIDE_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}
// The same without publishing any writes, which takes most of the time.
BOLIDE_DEVICE void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of another block of the cluster.
template <class T>
BOLIDE_DEVICE const T* in_block(const T* shared, int rank) {
  return static_cast<const T*>(__cluster_map_shared_rank(shared, rank));
}
#else
BOLIDE_DEVICE int cluster_size() { return 1; }
BOLIDE_DEVICE int cluster_rank() { return 0; }
BOLIDE_DEVICE void sync_cluster() { __syncthreads(); }
BOLIDE_DEVICE void meet_cluster() { __syncthreads(); }
template <class T>
BOLIDE_DEVICE const T* in_block(const T* shared, int) {
  return shared;
}
#endif

BOLIDE_DEVICE std::uint32_t shared_address(const void* shared) { return __cvta_generic_to_shared(shared); }

// threadIdx.x, read anew at each call. What depends on it is then not computed ahead of a loop and kept in registers.
BOLIDE_DEVICE unsigned this_thread() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

// The warp's number, in a form that the compiler knows to be the same in all lanes.
BOLIDE_DEVICE int uniform_warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

// Moves registers between the warpgroups of a block.
template <int kRegisters>
BOLIDE_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
BOLIDE_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace bolide::cuda
