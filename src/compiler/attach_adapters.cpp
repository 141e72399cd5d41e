// Adapters are attached to the fused graph, as conditional nodes. A step without adapters therefore makes the same
// launches, on the same weights, as in a program that has no room for any.
#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "compiler/passes.h"
#include "core/error.h"
#include "ops/adapter.h"
#include "ops/quantize.h"
#include "ops/rows.h"

namespace bolide {
namespace {

// Neighbouring slices of one module, such as GPT-2's query, key and value, share its A.
LinearOrigin with_modules_whole(LinearOrigin origin) {
  for (LinearOrigin::Part& part : std::exchange(origin.parts, {})) {
    LinearOrigin::Part* last = origin.parts.empty() ? nullptr : &origin.parts.back();
    if (last && last->module == part.module && last->first_row + last->rows == part.first_row) {
      last->rows += part.rows;
    } else {
      origin.parts.push_back(std::move(part));
    }
  }
  return origin;
}

class Attacher {
 public:
  explicit Attacher(Graph& graph)
      : graph_(graph), old_(std::exchange(graph.nodes, {})), sources_(graph.value_count()) {}

  void run() {
    for (const Node& node : old_) {
      for (const ValueId output : node.outputs) sources_[output] = &node;
      graph_.nodes.push_back(node.as<Linear>() ? with_addend(node) : node);
      if (embeds_tokens(node)) add(InsertEmbeddings(), {node.outputs.front()}, "", InsertEmbeddings::kCondition);
    }
  }

 private:
  template <class Kind>
  std::vector<ValueId> add(Kind op, std::vector<ValueId> inputs, const std::string& name, std::uint32_t condition) {
    std::vector<ValueId> outputs = graph_.add(std::move(op), std::move(inputs), name);
    graph_.nodes.back().condition = condition;
    return outputs;
  }

  bool embeds_tokens(const Node& node) const {
    const Node* source = node.as<Embed>() ? sources_[node.input(Embed::indexes)] : nullptr;
    return source && source->as<Expand>() && source->outputs[Expand::tokens] == node.input(Embed::indexes);
  }

  // One bit for the same module of all layers. A step then skips the kinds that none of its adapters has, and there are
  // still few combinations to record.
  std::uint32_t condition_for(std::string module) {
    std::erase_if(module, [](unsigned char letter) { return std::isdigit(letter); });
    return kinds_.try_emplace(std::move(module), 2U << kinds_.size() % 30).first->second;
  }

  // An adapter sees its layer's input before a quantized layer rounds or sorts it.
  ValueId exact_input(ValueId x, std::uint32_t condition) {
    const Node& source = *sources_[x];
    const Quantize* quantize = source.as<Quantize>();
    if (quantize && quantize->norm) {
      return add(*quantize->norm, source.inputs, graph_.value(x).name + ".exact", condition).front();
    }
    return quantize || source.as<Round>() || source.as<PermuteColumns>() ? exact_input(source.input(0), condition) : x;
  }

  Node with_addend(Node linear) {
    LowRank op;
    op.origin = with_modules_whole(linear.as<Linear>()->origin);
    if (op.origin.parts.empty()) return linear;
    op.site = sites_++;
    op.weights = graph_.type(linear.input(Linear::weight)).dtype;
    const std::string module = op.origin.parts.front().module;
    const std::uint32_t condition = condition_for(module);
    const ValueId x = exact_input(linear.input(Linear::x), condition);
    if (op.origin.parts.size() > kMaxLowRankParts || !is_float(graph_.type(x).dtype)) {
      fail(ErrorCode::unsupported, "adapters cannot be attached to {}", to_string(graph_, linear));
    }
    linear.inputs.resize(std::max<std::size_t>(linear.inputs.size(), Linear::addend + 1), kNoValue);
    linear.inputs[Linear::addend] = add(std::move(op), {x}, module + ".adapted", condition).front();
    return linear;
  }

  Graph& graph_;
  const std::vector<Node> old_;
  std::vector<const Node*> sources_;
  std::map<std::string, std::uint32_t> kinds_;
  int sites_ = 0;
};

}  // namespace

void attach_adapters(Graph& graph) { Attacher(graph).run(); }

}  // namespace bolide
