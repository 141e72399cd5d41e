// Text that a model is measured or calibrated on.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace bolide {

// The text is tokenized once and cut into windows that do not overlap. Each opens with the special tokens that the
// tokenizer puts before a text, and the last may be short.
struct Corpus {
  std::string text;
  int context = 512;  // Tokens in a window.
  std::optional<std::int64_t> max_windows;
};

// Called on the thread that began the work, with the share of it that is done; last with 1.
using ProgressCallback = std::function<void(double share)>;

}  // namespace bolide
