// Ops that treat each row alone: products with all that fuses into them, norms, look-ups and pointwise ops.
#include <fmt/core.h>

#include "backends/cases.h"

namespace bolide::test {
namespace {

constexpr std::pair<const char*, Activation> kActivations[] = {{"silu", Activation::silu},
                                                               {"gelu", Activation::gelu},
                                                               {"gelu_tanh", Activation::gelu_tanh},
                                                               {"relu", Activation::relu}};

}  // namespace

Scenario row_sweep(bool thorough, bool on_outputs) {
  const std::vector<int> all = {257, 1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 64, 65, 129, 192, 200, 256, 700, 1},
                         few = {65, 1, 2, 3, 4, 7, 17, 200};
  Scenario scenario;
  for (const int rows : thorough ? all : few) {
    scenario.steps.push_back({{.sequence = 0, .rows = rows, .outputs = on_outputs ? rows : 0}});
    if (on_outputs)
      scenario.steps.back().insert(scenario.steps.back().begin(), {.sequence = 1, .rows = 3, .outputs = 0});
  }
  return scenario;
}

std::vector<ProductForm> product_forms(Processor processor) {
  using Shapes = std::vector<ProductShape>;
  const Shapes even = {{256, 384}}, ragged = {{72, 200}, {200, 72}}, odd = {{200, 1001}},
               unaligned = processor == Processor::cpu ? Shapes{{77, 101}} : Shapes{},
               deep = processor == Processor::gpu ? Shapes{{2048, 128}, {2048, 320}, {4096, 128}, {4096, 320}}
                                                  : Shapes{{2048, 320}, {4096, 128}},
               wide = processor == Processor::gpu ? Shapes{{256, 20000}} : Shapes{};
  const auto residual = [](RandomGraph& g, ProductShape s, bool bias) {
    const ValueId stream = g.input(s.out);
    return g.add(stream, g.linear(g.input(s.in), s.out, bias));
  };
  std::vector<ProductForm> forms = {
      {"bare",
       [](RandomGraph& g, ProductShape s) { return g.linear(g.input(s.in), s.out); },
       {even, ragged, odd, deep, wide}},
      {"bias",
       [](RandomGraph& g, ProductShape s) { return g.linear(g.input(s.in), s.out, true); },
       {ragged, odd, unaligned, deep}},
      {"logits",
       [](RandomGraph& g, ProductShape s) {
         const ValueId x = g.norm(Norm::rms, g.outputs_of(g.input(s.in)));
         return g.logits(x, g.matrix(s.out, s.in));
       },
       {odd, deep, wide},
       6,
       true},
      {"tied",
       [](RandomGraph& g, ProductShape s) {
         const ValueId table = g.table(s.in, s.out), x = g.embed(table);
         g.keep(x);
         return g.logits(g.outputs_of(x), table);
       },
       {even, odd, unaligned},
       6,
       true},
      {"gate",
       [](RandomGraph& g, ProductShape s) { return g.gate(g.input(s.in), s.out); },
       {even, ragged, deep, wide},
       12},
      {"gate_bias",
       [](RandomGraph& g, ProductShape s) { return g.gate(g.input(s.in), s.out, Activation::gelu, true); },
       {ragged},
       12},
      {"residual", [=](RandomGraph& g, ProductShape s) { return residual(g, s, false); }, {even, deep, wide}},
      {"residual_bias", [=](RandomGraph& g, ProductShape s) { return residual(g, s, true); }, {ragged}},
      {"norm",
       [](RandomGraph& g, ProductShape s) { return g.linear(g.norm(Norm::rms, g.input(s.in)), s.out, true); },
       {even, ragged, deep}},
      {"layer_norm",
       [](RandomGraph& g, ProductShape s) { return g.linear(g.norm(Norm::layer, g.input(s.in)), s.out, true); },
       {ragged}},
      {"norm_gate",
       [](RandomGraph& g, ProductShape s) { return g.gate(g.norm(Norm::rms, g.input(s.in)), s.out); },
       {even, ragged},
       20},
      {"residual_norm",
       [=](RandomGraph& g, ProductShape s) {
         const ValueId stream = residual(g, s, false);
         g.keep(stream);
         return g.linear(g.norm(Norm::rms, stream), 136);
       },
       {even, ragged, deep},
       8},
  };
  for (const auto& [name, activation] : kActivations) {
    forms.push_back({name,
                     [kind = activation](RandomGraph& g, ProductShape s) {
                       return g.activate(kind, g.linear(g.input(s.in), s.out, true));
                     },
                     {{ragged.front()}, activation == Activation::gelu_tanh ? Shapes{deep.front()} : Shapes{}}});
  }
  return forms;
}

std::vector<Case> row_cases(Processor processor) {
  constexpr int kMostWeightsForAllRows = 16000;
  const bool on_gpu = processor == Processor::gpu;
  std::vector<Case> cases;
  for (const ProductForm& form : product_forms(processor)) {
    for (const auto& shapes : form.shapes) {
      for (const ProductShape shape : shapes) {
        cases.push_back(
            {.name = fmt::format("linear_{}_in{}_out{}", form.name, shape.in, shape.out),
             .build = [build = form.build, shape](RandomGraph& g) { g.keep(build(g, shape)); },
             .scenario = row_sweep(on_gpu || shape.in * shape.out < kMostWeightsForAllRows, form.on_outputs),
             .amplification = form.amplification,
             .by_token = true});
      }
    }
  }

  const auto add = [&](const std::string& name, int width, double amplification, auto build) {
    cases.push_back({.name = fmt::format("{}_width{}", name, width),
                     .build = [=](RandomGraph& g) { g.keep(build(g, g.input(width), width)); },
                     .scenario = row_sweep(on_gpu && width < 1000, /*on_outputs=*/true),
                     .amplification = amplification,
                     .by_token = true});
  };
  for (const int width : {72, 768, 4096}) {
    add("embed", width, 0, [](RandomGraph&, ValueId x, int) { return x; });
    add("select_outputs", width, 0, [](RandomGraph& g, ValueId x, int) { return g.outputs_of(x); });
    add("permute_columns", width, 0, [](RandomGraph& g, ValueId x, int) { return g.permute_columns(x); });
    add("norm_rms", width, 2, [](RandomGraph& g, ValueId x, int) { return g.norm(Norm::rms, x); });
    add("norm_layer", width, 2, [](RandomGraph& g, ValueId x, int) { return g.norm(Norm::layer, x); });
  }
  for (const int head_size : {16, 80, 128}) {
    add("norm_heads", 3 * head_size, 2,
        [=](RandomGraph& g, ValueId x, int) { return g.norm(Norm::rms, x, head_size); });
  }
  add("pointwise_add", 200, 2, [](RandomGraph& g, ValueId x, int width) { return g.add(x, g.input(width)); });
  add("pointwise_multiply", 200, 2, [](RandomGraph& g, ValueId x, int width) { return g.multiply(x, g.input(width)); });
  for (const auto& [name, activation] : kActivations) {
    add(fmt::format("pointwise_{}", name), 200, 2,
        [kind = activation](RandomGraph& g, ValueId x, int) { return g.activate(kind, x); });
    // Inputs reach the hundreds, where exponentials overflow.
    add(fmt::format("pointwise_large_{}", name), 200, 8, [kind = activation](RandomGraph& g, ValueId x, int) {
      const ValueId square = g.multiply(x, x);
      return g.activate(kind, g.multiply(g.multiply(square, square), x));
    });
  }
  return cases;
}

}  // namespace bolide::test
