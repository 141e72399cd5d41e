// The angle by which a rotary embedding turns one pair of a head's dimensions.
#pragma once

#include <cmath>

#include "core/portable.h"

namespace bolide {

struct RotaryScaling {
  float amplitude = 1;  // Multiplies the cosine and the sine.
  // Dynamic NTK scaling, which stretches the base once a sequence is longer than `dynamic_from`. 0 turns it off.
  int dynamic_from = 0;
  float dynamic_factor = 1;
};

// Within one turn, which a float32 product would miss after some 100,000 tokens.
BOLIDE_PORTABLE float angle_of_dropped(float frequency, int dropped) {
  constexpr double kTurn = 6.283185307179586;
  const double turns = double{frequency} * dropped / kTurn;
  return static_cast<float>((turns - rint(turns)) * kTurn);
}

// A prompt's tokens all take its length, and a generated token the length so far, as in transformers' `generate`.
BOLIDE_PORTABLE float rotary_angle(const RotaryScaling& scaling, float frequency, int pair, int pairs, int position,
                                   int prompt_length, int dropped) {
  const int length = position < prompt_length ? prompt_length : position + 1;
  if (scaling.dynamic_from > 0 && length > scaling.dynamic_from) {
    const double stretch =
        double{scaling.dynamic_factor} * length / scaling.dynamic_from - (scaling.dynamic_factor - 1);
    frequency = static_cast<float>(frequency * pow(stretch, -static_cast<double>(pair) / (pairs - 1)));
  }
  return static_cast<float>(position) * frequency + (dropped ? angle_of_dropped(frequency, dropped) : 0);
}

}  // namespace bolide
