// How the blocks of an attention kernel get their work: the warp that streams pages draws the next piece when it has
// asked for all of the last one's, and tells the other warps.
#pragma once

#include "backends/cuda/tile/pipeline.cuh"

namespace bolide::cuda {

// Deals out the numbers of pieces to `blocks` blocks, each of which draws until it gets one past the last. Drawing
// writes, so it must come after the wait for inputs. With `dealt_first`, a block's first piece is its own number.
struct Dealer {
  BOLIDE_DEVICE int first() const { return dealt_first ? blockIdx.x : draw(); }
  BOLIDE_DEVICE bool has_draws() const { return !dealt_first || pieces > blocks; }
  // Called by a whole warp.
  BOLIDE_DEVICE int draw() const {
    if (!has_draws()) return pieces;
    const int dealt = dealt_first ? blocks : 0;
    // The last draw takes the counter back to zero.
    const int drawn = threadIdx.x % 32 == 0 ? atomicInc(counter, pieces - dealt + blocks - 1) : 0;
    return dealt + __shfl_sync(kAllLanes, drawn, 0);
  }

  std::uint32_t* counter;
  int pieces;
  int blocks;
  bool dealt_first;
};

// A whole warp is done with the stage, and goes on to the next.
template <int kStages>
BOLIDE_DEVICE void release_stage(Ring<kStages>& ring, Cursor& at) {
  ring.empty[at.stage].arrive_as_warp();
  at.advance(kStages);
}

// Whole warps call these, each with a cursor of its own.
template <class Piece, int kCount>
struct Mailbox {
  BOLIDE_DEVICE void post(Cursor& at, const Piece& piece) {
    ring.wait_until_empty(at);
    if (threadIdx.x % 32 == 0) {
      pieces[at.stage] = piece;
      ring.full[at.stage].arrive();
    }
    at.advance(kCount);
  }
  // The piece stays until the warp releases it.
  BOLIDE_DEVICE const Piece& receive(Cursor at) {
    ring.wait_until_full(at);
    return pieces[at.stage];
  }
  BOLIDE_DEVICE void release(Cursor& at) { release_stage(ring, at); }

  Piece pieces[kCount];
  Ring<kCount> ring;
};

}  // namespace bolide::cuda
