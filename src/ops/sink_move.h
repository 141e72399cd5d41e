// The work of MoveSinks (see sinks.h), for any layout of the cache: one source for the CPU and CUDA.
#pragma once

#include "core/format.h"
#include "ops/rotary_angle.h"
#include "ops/step.h"

namespace bolide {

// What goes to one place of a span's first pages, of which there are round_up(span.moved_sinks, page_size).
struct EntryMove {
  BOLIDE_PORTABLE EntryMove(const Step& step, const Span& span, int place, int page_size)
      : turn(place < span.moved_sinks ? span.dropped : 0) {
    const int source = turn > 0 ? place / page_size : divide_up(span.moved_sinks, page_size);
    from = step.pages()[span.first_source + source] * page_size + place % page_size;
    to = step.pages()[span.first_page + place / page_size] * page_size + place % page_size;
  }

  int from, to;
  int turn;  // In positions.
};

// Moves two dimensions that turn together, of one head's key and value. `cache` reads and writes what is stored,
// without any scale: load(entry, is_value, dimension), store(entry, is_value, dimension, x), and own_scale(entry,
// is_value), which is null unless entries have scales of their own.
template <class Cache>
BOLIDE_PORTABLE void move_pair(const Cache& cache, const EntryMove& move, const float* frequencies, int pair,
                               int pairs) {
  struct Pair {
    float low, high;
  };
  const auto key = [&](int i) {
    const Pair x{cache.load(move.from, false, i), cache.load(move.from, false, pairs + i)};
    if (move.turn == 0) return x;
    const float angle = angle_of_dropped(frequencies[i], move.turn), cosine = cosf(angle), sine = sinf(angle);
    return Pair{x.low * cosine - x.high * sine, x.high * cosine + x.low * sine};
  };
  float stretch = 1;
  if (const float* scale = cache.own_scale(move.from, false)) {
    float largest = 0;
    for (int i = 0; move.turn > 0 && i < pairs; ++i) {
      const Pair x = key(i);
      largest = fmaxf(largest, fmaxf(fabsf(x.low), fabsf(x.high)));
    }
    if (largest > 0) stretch = reach_of(Code::int8) / largest;
    if (pair == 0) *cache.own_scale(move.to, false) = *scale / stretch;
    if (pair == 0) *cache.own_scale(move.to, true) = *cache.own_scale(move.from, true);
  }
  const Pair turned = key(pair), value{cache.load(move.from, true, pair), cache.load(move.from, true, pairs + pair)};
  cache.store(move.to, false, pair, turned.low * stretch);
  cache.store(move.to, false, pairs + pair, turned.high * stretch);
  cache.store(move.to, true, pair, value.low);
  cache.store(move.to, true, pairs + pair, value.high);
}

}  // namespace bolide
