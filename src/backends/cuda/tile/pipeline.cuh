// A ring of shared-memory stages that the copy engine fills and warps drain. Before Hopper there is no such engine,
// and a warp's own asynchronous copies stand in for its bulk copies.
#pragma once

#include "backends/cuda/tile/sync.cuh"

namespace bolide::cuda {

// Completes a phase when it has seen all its arrivals and all the bytes that were announced.
class Barrier {
 public:
  BOLIDE_DEVICE void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }
  BOLIDE_DEVICE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }
  // One arrival for a whole warp. It has no branch, after which the compiler would not know what the lanes agree on.
  BOLIDE_DEVICE void arrive_as_warp() {
    __syncwarp();
    if (!kIsHopper && threadIdx.x % 32 == 0) arrive();
    if constexpr (kIsHopper)
      asm volatile("{.reg .pred p; elect.sync _|p, -1; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(address())
                   : "memory");
  }
  BOLIDE_DEVICE void arrive_in_block(int rank) {
    asm volatile("{.reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a];}" ::"r"(
                     address()),
                 "r"(rank)
                 : "memory");
  }
  // These two enclose the copies of a phase, in the lanes that request them. Together they are one arrival.
  BOLIDE_DEVICE void arrive_expecting(int bytes) {
    if constexpr (kIsHopper)
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }
  BOLIDE_DEVICE void end_requests() {
    if constexpr (!kIsHopper) {
      asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address()) : "memory");
      arrive_as_warp();
    }
  }
  // A new barrier counts as having completed a phase of parity 1.
  BOLIDE_DEVICE void wait(int parity) {
#define BOLIDE_WAIT(how)                                                                \
  asm volatile("{.reg .pred p; again: mbarrier." how                                    \
               ".parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(address()), \
               "r"(parity)                                                              \
               : "memory")
    if constexpr (kIsHopper) BOLIDE_WAIT("try_wait");
    if constexpr (!kIsHopper) BOLIDE_WAIT("test_wait");
#undef BOLIDE_WAIT
  }
  BOLIDE_DEVICE std::uint32_t address() const { return shared_address(this); }

 private:
  std::uint64_t state_;
};

// A place in the ring. The producer and each consumer keep their own.
struct Cursor {
  BOLIDE_DEVICE void advance(int stages) {
    if (++stage == stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  int stage = 0;
  int parity = 0;
};

template <int kMostStages>
struct Ring {
  // Called by one warp, before the block or cluster synchronizes.
  BOLIDE_DEVICE void initialize(int consumer_arrivals, int producer_arrivals = 1) {
    if (threadIdx.x % 32 < kMostStages) {
      full[threadIdx.x % 32].initialize(producer_arrivals);
      empty[threadIdx.x % 32].initialize(consumer_arrivals);
    }
    if constexpr (kIsHopper) asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  BOLIDE_DEVICE void wait_until_empty(Cursor at) { empty[at.stage].wait(at.parity ^ 1); }
  BOLIDE_DEVICE void wait_until_full(Cursor at) { full[at.stage].wait(at.parity); }

  Barrier full[kMostStages];
  Barrier empty[kMostStages];
};

// Bytes past those that are read become zeros.
BOLIDE_DEVICE void copy_16_bytes(void* shared, const void* global, int read_bytes = 16) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(read_bytes)
               : "memory");
}
BOLIDE_DEVICE void wait_for_own_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The lanes of a warp that call copy_bulk().
BOLIDE_DEVICE bool requests_bulk_copies() { return !kIsHopper || threadIdx.x % 32 == 0; }

BOLIDE_DEVICE void copy_bulk(void* shared, const void* global, int bytes, Barrier& done, std::uint64_t policy) {
  if constexpr (!kIsHopper) {
    for (int byte = threadIdx.x % 32 * 16; byte < bytes; byte += 32 * 16)
      copy_16_bytes(static_cast<char*>(shared) + byte, static_cast<const char*>(global) + byte);
  } else {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(shared_address(shared)),
        "l"(global), "r"(bytes), "r"(done.address()), "l"(policy)
        : "memory");
  }
}

BOLIDE_DEVICE void prefetch_tensor_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

BOLIDE_DEVICE void copy_box(void* shared, const void* map, int column, int row, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared_address(shared)),
      "l"(map), "r"(column), "r"(row), "r"(done.address())
      : "memory");
}

BOLIDE_DEVICE void copy_box_3d(void* shared, const void* map, int row, int plane, Barrier& done, std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {0, %2, "
      "%3}], [%4], %5;" ::"r"(shared_address(shared)),
      "l"(map), "r"(row), "r"(plane), "r"(done.address()), "l"(policy)
      : "memory");
}

// The same, to the same place and barrier in both blocks of a cluster.
BOLIDE_DEVICE void copy_box_to_pair(void* shared, const void* map, int column, int row, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, "
      "%3}], [%4], %5;" ::"r"(shared_address(shared)),
      "l"(map), "r"(column), "r"(row), "r"(done.address()), "h"(std::uint16_t{0b11})
      : "memory");
}

}  // namespace bolide::cuda
