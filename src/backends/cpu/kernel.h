// A kernel from a function, for tactics that need no packing and no workspace.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "runtime/tactic.h"

namespace bolide::cpu {

class FunctionKernel final : public Kernel {
 public:
  explicit FunctionKernel(std::function<void(const Call&)> function) : function_(std::move(function)) {}
  void launch(const Call& call) const override { function_(call); }

 private:
  std::function<void(const Call&)> function_;
};

inline std::unique_ptr<Kernel> kernel_from(std::function<void(const Call&)> function) {
  return std::make_unique<FunctionKernel>(std::move(function));
}

}  // namespace bolide::cpu
