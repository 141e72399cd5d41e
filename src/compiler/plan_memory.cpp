// Constants lie end to end. Other values share one arena, in which two overlap only if their lifetimes do not.
#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes.h"

namespace bolide {
namespace {

constexpr std::int64_t kAlignment = 1024;

class Arena {
 public:
  // Takes the first gap that is large enough.
  Place take(std::int64_t bytes) {
    bytes = round_up(std::max<std::int64_t>(bytes, 1), kAlignment);
    std::int64_t offset = 0;
    for (const auto& [begin, end] : taken_) {
      if (begin - offset >= bytes) break;
      offset = end;
    }
    taken_[offset] = offset + bytes;
    size_ = std::max(size_, offset + bytes);
    return {Place::arena, offset};
  }

  void release(const Place& place) {
    if (place.space == Place::arena) taken_.erase(place.offset);
  }

  std::int64_t size() const { return size_; }

 private:
  std::map<std::int64_t, std::int64_t> taken_;
  std::int64_t size_ = 0;
};

}  // namespace

void plan_memory(Program& program) {
  const Graph& graph = program.graph;
  std::vector<std::size_t> last_use(graph.value_count());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const auto* ids : {&graph.nodes[i].inputs, &graph.nodes[i].outputs}) {
      for (const ValueId id : *ids) {
        if (id != kNoValue) last_use[id] = i;
      }
    }
  }
  for (const ValueId result : graph.results) last_use[result] = graph.nodes.size();

  std::map<std::pair<const Weight*, int>, std::int64_t> offsets;
  const auto place_constant = [&](Constant constant) {
    const auto [entry, added] = offsets.try_emplace({constant.weight.get(), constant.packing}, program.constant_bytes);
    if (added) {
      program.constant_bytes += round_up(constant.bytes, kAlignment);
      program.constants.push_back({std::move(constant), entry->second});
    }
    return Place{Place::constants, entry->second};
  };

  Arena arena;
  std::vector<Place> places(graph.value_count());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    Launch& launch = program.launches[i];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId id = node.inputs[input];
      if (id != kNoValue && graph.value(id).weight) {
        launch.inputs.push_back(place_constant(launch.kernel->constant(input, graph.value(id).weight)));
      } else {
        launch.inputs.push_back(id == kNoValue ? Place{} : places[id]);
      }
    }
    for (const ValueId id : node.outputs) {
      const Type& type = graph.type(id);
      const bool opaque = type.dtype == DType::opaque;
      places[id] =
          arena.take(opaque ? launch.kernel->opaque_bytes(program.limits) : type.bytes(program.limits.sizes()));
      launch.outputs.push_back(places[id]);
    }
    launch.workspace = arena.take(launch.kernel->workspace_bytes(program.limits));

    arena.release(launch.workspace);
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id != kNoValue && last_use[id] == i) arena.release(places[id]);
      }
    }
  }
  for (const ValueId result : graph.results) program.results.push_back(places[result]);
  program.arena_bytes = arena.size();
}

}  // namespace bolide
