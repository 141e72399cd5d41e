// Timing one step of a given make-up, kernel by kernel, against the device's ceilings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bolide/engine.h"

namespace bolide::cli {

struct KernelRow {
  std::string name;
  int launches = 0;
  double microseconds_each = 0;
  double share_percent = 0;  // Of all the kernels' time.
  double gb_per_second = 0;
  double tflop_per_second = 0;
  double ceiling_percent = 0;  // Of whichever ceiling is tighter for this kernel.
};

struct StepResult {
  std::string mix;
  double milliseconds = 0;
  double tokens_per_second = 0;
  double ceiling_percent = 0;  // The kernels' least possible times together, over the step's time.
  double ceiling_gb_per_second = 0;
  double ceiling_tflop_per_second = 0;
  double kernel_milliseconds = 0;  // With each launch timed alone.
  std::vector<KernelRow> kernels;  // Costliest first.
};

// Reads "decode=STREAMSxCONTEXT", "prompt=COUNTxLENGTH", or both, and perhaps "prefix=LENGTH", with commas between.
StepMix parse_step_mix(std::string_view text);

StepResult measure(Engine& engine, const StepMix& mix, const Sampling& sampling);

}  // namespace bolide::cli
