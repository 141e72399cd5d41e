// Bounds the translation of one format. It counts work and not time, so a format is accepted everywhere or nowhere.
#pragma once

#include <cstddef>

#include "core/error.h"

namespace bolide::grammar {

class Budget {
 public:
  // A step is about one element copied or compared.
  void spend(std::size_t steps) {
    spent_ += steps;
    if (spent_ > kSteps) {
      fail(ErrorCode::invalid_argument, "the format is too complex: its translation needs over {} steps", kSteps);
    }
  }

 private:
  static constexpr std::size_t kSteps = 20'000'000;

  std::size_t spent_ = 0;
};

}  // namespace bolide::grammar
