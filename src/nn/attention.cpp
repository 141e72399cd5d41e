#include "nn/attention.h"

#include <cmath>

#include "nn/layers.h"

namespace bolide::nn {

Heads rms_norm(const Scope& scope, const Heads& x, float epsilon) {
  return {rms_norm(scope, x.value, epsilon, x.size), x.size};
}

Value attend(const Scope& scope, const Heads& query, const Heads& key, const Heads& value, AttendOptions options) {
  Network& network = scope.network();
  const AttentionShape shape{query.count(), key.count(), query.size, options.window};
  const StateSpec state = network.new_state(scope.path(), shape);
  const float scale = options.scale.value_or(static_cast<float>(1 / std::sqrt(query.size)));
  const Value appended = query.value.then(
      AppendKv(state), {key.value.id(), value.value.id(), network.entries(shape.window)}, (scope / "query").path());
  return appended.then(Attend(state, scale), {network.attention_plan(shape)}, scope.path());
}

}  // namespace bolide::nn
