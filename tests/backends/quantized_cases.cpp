// Quantized weights, and inputs that are rounded to codes.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "backends/cases.h"

namespace bolide::test {
namespace {

// A back end may round scales, offsets and decoded weights to the model's type.
constexpr double kDecoding = 4;

// Those of real checkpoints.
constexpr Format kCommonFormats[] = {{Code::int4, 128, true}, {Code::int8, 0},  {Code::int4, 32},
                                     {Code::fp8, 0},          {Code::int6, 16}, {Code::fp4, 16},
                                     {Code::int4, 32, true},  {Code::fp8, 128}, {Code::int5, 32, true},
                                     {Code::int8, 32},        {Code::fp4, 32}};
constexpr ProductShape kShapes[] = {{256, 384}, {576, 200}, {200, 104}},
                       kDeepShapes[] = {{2048, 136}, {4096, 72}, {14336, 40}};

// Applies to all that a case builds.
struct Scheme {
  std::string name;
  std::vector<Format> formats;
  std::optional<Rounding> rounding;

  void apply(RandomGraph& g) const {
    g.formats = formats;
    g.rounding = rounding;
  }
  Flips flips(double inexactness) const { return rounding ? Flips::of(rounding->code, inexactness) : Flips{}; }
};

Scheme weights_in(const std::vector<Format>& formats) {
  Scheme scheme{.name = "quantized", .formats = formats};
  for (const Format& format : formats) scheme.name += "_" + label_of(format);
  return scheme;
}

Case product_case(Processor processor, const Scheme& scheme, const ProductForm& form, ProductShape shape) {
  const bool computes_input =
      form.name.find("norm") != std::string::npos || form.name == "logits" || form.name == "after_gate";
  return {.name = fmt::format("{}_{}_in{}_out{}", scheme.name, form.name, shape.in, shape.out),
          .build =
              [scheme, build = form.build, shape](RandomGraph& g) {
                scheme.apply(g);
                g.keep(build(g, shape));
              },
          .scenario = row_sweep(processor == Processor::gpu, form.on_outputs),
          .amplification = form.amplification + kDecoding,
          .by_token = true,
          .flips = scheme.flips(computes_input ? form.amplification / 3 : 0)};
}

Case attention_case(const Scheme& scheme, int width, const AttentionOptions& options) {
  return {.name = fmt::format("{}_attention_in{}_size{}", scheme.name, width, options.shape.head_size),
          .build =
              [=](RandomGraph& g) {
                scheme.apply(g);
                g.keep(g.attention(g.norm(Norm::rms, g.input(width)), options));
              },
          .scenario = mixed_steps(7),
          .amplification = 32,
          .flips = scheme.flips(8)};
}

std::string label_of(const Rounding& rounding) {
  return fmt::format("rounded_{}_{}", rounding.code == Code::fp8 ? "fp8" : "int8",
                     rounding.scale != 0 ? "static"
                     : rounding.group    ? "groups"
                                         : "rows");
}

}  // namespace

std::string label_of(const Format& format) {
  return fmt::format("{}{}_{}{}", is_integer(format.code) ? "int" : "fp", bits_of(format.code),
                     format.group ? fmt::format("group{}", format.group) : "rows",
                     format.has_offsets ? "_offsets" : "");
}

std::vector<Case> quantized_cases(Processor processor) {
  const bool on_gpu = processor == Processor::gpu;
  const std::vector<ProductForm> forms = product_forms(processor);
  const ProductForm& bare = forms.front();
  std::vector<Case> cases;
  std::size_t turn = 0;

  // Every format, as a table and as a weight. A CPU takes each code and group either with offsets or without.
  for (const Code code :
       {Code::int2, Code::int3, Code::int4, Code::int5, Code::int6, Code::int8, Code::fp4, Code::fp8}) {
    for (const int group : {16, 32, 64, 128, 0, 37}) {
      for (const bool has_offsets : {false, true}) {
        if (!on_gpu && has_offsets != (turn + static_cast<int>(code)) % 2) continue;
        const ProductForm both{.name = "embed_linear", .build = [](RandomGraph& g, ProductShape s) {
                                 g.keep(g.embed(g.table(s.in)));
                                 return g.linear(g.input(s.in), s.out);
                               }};
        const ProductShape shape =
            kShapes[(turn + static_cast<int>(code) + (on_gpu && has_offsets)) % std::size(kShapes)];
        cases.push_back(product_case(processor, weights_in({{code, group, has_offsets}}), both, shape));
      }
      ++turn;
    }
  }
  for (const Format& format : kCommonFormats) {
    ++turn;
    for (std::size_t i = 0; i < std::size(kDeepShapes); ++i) {
      if (on_gpu || i == turn % std::size(kDeepShapes))
        cases.push_back(product_case(processor, weights_in({format}), bare, kDeepShapes[i]));
    }
  }
  for (const ProductForm& form : forms) {
    for (int i = 0; i < (on_gpu ? 4 : 1); ++i, ++turn) {
      cases.push_back(product_case(processor, weights_in({kCommonFormats[turn % std::size(kCommonFormats)]}), form,
                                   i == 3 ? ProductShape{2048, 104} : kShapes[turn % std::size(kShapes)]));
    }
  }
  const Scheme gptq = weights_in({kCommonFormats[0]});
  cases.push_back(product_case(
      processor, gptq,
      {.name = "permuted",
       .build = [](RandomGraph& g, ProductShape s) { return g.linear(g.permute_columns(g.input(s.in)), s.out); }},
      kShapes[1]));
  cases.push_back(product_case(processor, gptq, bare, on_gpu ? ProductShape{256, 9001} : ProductShape{77, 101}));

  // Query, key and value in one format, in formats that can be merged, and in formats that cannot.
  const AttentionOptions llama{.shape = {4, 2, 64, 0}, .rotate = true},
      qwen{.shape = {2, 1, 128, 0}, .bias = true, .rotate = true};
  cases.push_back(attention_case(gptq, 256, qwen));
  cases.push_back(
      attention_case(weights_in({{Code::int4, 32, true}, {Code::int5, 32, true}, {Code::int6, 16}}), 256, llama));
  cases.push_back(attention_case(weights_in({{Code::int8, 0}, {Code::fp8, 128}, {Code::fp4, 16}}), 200, llama));
  cases.push_back({.name = gptq.name + "_model",
                   .build =
                       [=](RandomGraph& g) {
                         gptq.apply(g);
                         g.keep(g.model(128, 2, llama));
                       },
                   .scenario = mixed_steps(7),
                   .amplification = 48});
  return cases;
}

std::vector<Case> rounded_cases(Processor processor) {
  const bool on_gpu = processor == Processor::gpu;
  const std::vector<ProductForm> forms = product_forms(processor);
  std::vector<Case> cases;
  std::size_t turn = 0;
  for (const Code code : {Code::int8, Code::fp8}) {
    // The largest inputs saturate at the fixed scale.
    for (const Rounding rounding : {Rounding{code, 0, 2.9f / reach_of(code)}, Rounding{code}, Rounding{code, 128}}) {
      for (const int width : {200, on_gpu ? 2048 : 768}) {
        cases.push_back({.name = fmt::format("{}_alone_width{}", label_of(rounding), width),
                         .build =
                             [=](RandomGraph& g) {
                               g.edit_row = [](std::span<float> values, int row) {
                                 if (row % 5 == 0) std::ranges::fill(row % 2 ? values : values.first(128), 0.0f);
                               };
                               g.keep(g.round(g.input(width), rounding));
                             },
                         .scenario = row_sweep(on_gpu && width < 1000),
                         .amplification = 2,
                         .by_token = true,
                         .flips = Flips::of(code, 0)});
      }
      const auto before = [&](const Format& format) {
        return Scheme{label_of(rounding) + "_by_" + label_of(format), {format}, rounding};
      };
      const Scheme same = before({code, rounding.group});
      for (const ProductForm& form : forms) {
        // The other activations add nothing here.
        if (form.name == "silu" || form.name == "gelu" || form.name == "relu") continue;
        const bool essential = form.name == "bare" || form.name == "norm" || form.name == "layer_norm";
        if (++turn % 5 == 0 || essential || (on_gpu && !rounding.group)) {
          cases.push_back(product_case(processor, same, form, kShapes[(turn + cases.size() / 7) % std::size(kShapes)]));
        }
      }
      for (const ProductShape shape : kDeepShapes) {
        if (on_gpu || shape.in == 2048) cases.push_back(product_case(processor, same, forms.front(), shape));
      }
      if (on_gpu || rounding == Rounding{code})
        cases.push_back(attention_case(same, 256, {.shape = {4, 2, 64, 0}, .rotate = true}));
      if (rounding.scale != 0) {
        const ProductForm after_gate{.name = "after_gate",
                                     .build =
                                         [](RandomGraph& g, ProductShape s) {
                                           const auto held = std::exchange(g.rounding, std::nullopt);
                                           const ValueId gated = g.gate(g.input(s.in), s.out);
                                           g.rounding = held;
                                           return g.linear(gated, 136);
                                         },
                                     .amplification = 18};
        for (const ProductShape shape : {kShapes[0], on_gpu ? ProductShape{128, 20000} : ProductShape{72, 208}})
          cases.push_back(product_case(processor, same, after_gate, shape));
      }
      if (rounding != Rounding{code}) continue;
      // Weights with more than one scale a row, or with other codes.
      for (const Format& format : {Format{code, 128}, Format{code, 0, true}, Format{Code::int4, 128, true},
                                   Format{Code::int5, 37}, Format{Code::int6, 16}}) {
        cases.push_back(product_case(processor, before(format), forms.front(), kShapes[1]));
      }
    }
  }
  return cases;
}

}  // namespace bolide::test
