// How a back end offers to run a node. Choosing needs no device, so a program for a GPU can be compiled anywhere.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "ir/graph.h"
#include "ops/adapter_layout.h"
#include "ops/step.h"

namespace bolide {

class Device;

// What holds for every step of a program: the most that it has of each thing, and how freely sums may be ordered.
struct StepLimits {
  int rows = 0;
  int outputs = 0;
  int spans = 0;  // Also the number of slots.
  int pages = 0;  // Entries of all page tables together.
  // The order of a row's sums may depend on weights' shapes and on its position, but not on the rest of its step.
  bool deterministic = false;
  bool adapters = false;  // Whether rows may have them.

  Sizes sizes() const { return {rows, outputs, spans, spans, spans + divide_up(rows + outputs, AdapterGroup::kRows)}; }
};

// A weight as a kernel wants it in memory. Kernels that ask for the same weight and packing share one copy.
struct Constant {
  static constexpr int kRowMajor = 0;

  WeightPtr weight;
  int packing = kRowMajor;  // Other values are the back end's own.
  std::int64_t bytes = 0;
};

// Everything that one launch works on. All pointers are to device memory, aligned to 256 bytes.
struct Call {
  template <class T = void>
  const T* input(std::size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T = void>
  T* output(std::size_t index = 0) const {
    return index < outputs.size() ? static_cast<T*>(outputs[index]) : nullptr;
  }

  Device& device;
  StepLimits limits;
  Sizes sizes;  // The step's, rounded up by Device::bucket().
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  void* workspace;  // Its contents do not outlast the launch.
  const Step* step;
  std::span<void* const> states;  // Each state's first page.
  std::int32_t* newest_tokens;    // One for each slot; always a valid token.
  Chosen* chosen;                 // One for each of the step's choices.
  StepAdapters adapters;
};

// A node, ready to run. A node with an input or output of no elements in some step is not launched in it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual Constant constant(std::size_t /*input*/, const WeightPtr& weight) const {
    return {weight, Constant::kRowMajor, weight->bytes()};
  }
  virtual std::int64_t workspace_bytes(const StepLimits&) const { return 0; }
  // The size of an output whose type is opaque.
  virtual std::int64_t opaque_bytes(const StepLimits&) const { return 0; }
  // Queues the work. A device may record the launch and replay it for any step of the same bucket.
  virtual void launch(const Call& call) const = 0;
};

struct Tactic {
  std::string_view name;
  // Null if the tactic cannot run the node with all that is fused into it. The kernel keeps no reference to either.
  std::unique_ptr<Kernel> (*make)(const Graph& graph, const Node& node);
};

// What the compiler and the model builder need to know of a back end.
struct Target {
  std::string_view name;
  std::span<const Tactic> tactics;   // Best first.
  int page_size = 0;                 // Tokens in a page of the cache.
  bool float32_activations = false;  // Otherwise activations have the weights' type.
  // How its LowRank kernels want an adapter's weights of this type.
  LowRankLayout (*low_rank_layout)(DType) = nullptr;
};

}  // namespace bolide
