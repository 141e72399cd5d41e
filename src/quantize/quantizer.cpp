#include "quantize/quantizer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/file.h"
#include "core/quantized.h"
#include "quantize/compressed_tensors.h"
#include "quantize/recipes.h"
#include "quantize/scale_search.h"
#include "weights/folder.h"
#include "weights/quantized/nearest.h"

namespace bolide::quantize {
namespace {

constexpr int kWidestGroup = 128, kNarrowestGroup = 16;

constexpr const char* kCopiedFiles[] = {
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "chat_template.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "additional_chat_templates/tool_use.jinja",
};

class Quantizer {
 public:
  Quantizer(Job job, OutputFolder& output)
      : job_(std::move(job)),
        sites_(find_sites(job_.graph)),
        constants_(constants_of(job_.graph)),
        plain_(plain_constants()),
        pool_(job_.threads),
        writer_(output, tensors(), job_.max_shard_bytes) {}

  QuantizeReport run() {
    QuantizeReport report{.scheme = to_string(job_.scheme.format), .tensor_bytes = writer_.tensor_bytes()};
    for (const Site& site : sites_) report.matrices += std::ssize(site.weights);
    for (const Window& window : job_.calibration) report.calibration_tokens += std::ssize(window);

    Calibration calibration(job_.graph, job_.device, job_.calibration);
    for (std::span<const Site> left = sites_; !left.empty();) {
      if (job_.on_progress) job_.on_progress(1 - static_cast<double>(left.size()) / static_cast<double>(sites_.size()));
      std::vector<Observation> inputs =
          job_.calibration.empty() ? std::vector<Observation>{{Magnitudes(0)}} : calibration.advance(left);
      // A site's smoothing reaches the weights of the sites before it in its stage.
      for (std::size_t i = 0; i < inputs.size(); ++i) smooth_site(left[i], inputs[i]);
      for (std::size_t i = 0; i < inputs.size(); ++i) write_site(left[i], inputs[i]);
      left = left.subspan(inputs.size());
    }
    for (const ValueId id : plain_) write_plain(writer_, constants_[id], job_.scheme.dtype, pool_);
    return report;
  }

 private:
  // Those that are stored and not quantized.
  std::vector<ValueId> plain_constants() const {
    std::vector<bool> quantized(constants_.size());
    for (const Site& site : sites_) {
      for (const ValueId id : site.weights) quantized[id] = true;
    }
    std::vector<ValueId> plain;
    for (ValueId id = 0; id < std::ssize(constants_); ++id) {
      if (constants_[id] && !quantized[id] && job_.checkpoint.stores(constants_[id]->name())) plain.push_back(id);
    }
    return plain;
  }

  std::vector<TensorSpec> tensors() const {
    std::vector<TensorSpec> all;
    all.reserve(plain_.size());
    for (const ValueId id : plain_) all.push_back(plain_tensor(*constants_[id], job_.scheme.dtype));
    for (const Site& site : sites_) {
      for (const ValueId id : site.weights) {
        if (!job_.checkpoint.stores(constants_[id]->name())) {
          fail(ErrorCode::unsupported,
               "{} is not stored as a Linear layer of its own, and compressed-tensors has no form for others, such as "
               "GPT-2's Conv1D; this model can be quantized as it loads",
               constants_[id]->name());
        }
        std::ranges::move(quantized_tensors(*constants_[id], job_.scheme), std::back_inserter(all));
      }
    }
    return all;
  }

  void smooth_site(const Site& site, Observation& input) {
    if (!job_.scheme.smooths || site.sources.empty()) return;
    const std::vector<float> scales = search_scales(site, input, constants_, job_.scheme, job_.device);
    smooth(site, scales, constants_);
    input.samples = smoothed_input(input.samples, scales);
  }

  void write_site(const Site& site, const Observation& input) {
    const Scheme& scheme = job_.scheme;
    const Grams grams = scheme.clips ? grams_of(input.samples, scheme.format.group, pool_) : nullptr;
    for (const ValueId id : site.weights) {
      const WeightPtr values = converted(constants_[id], scheme.dtype);
      const WeightPtr weight =
          rounded_to_nearest(grams ? clipped(values, scheme.format, grams) : values, scheme.format);
      write_quantized(writer_, *weight, pool_);
      if (scheme.inputs != Scheme::fixed_scale) continue;
      const float scale = std::ranges::max(input.magnitudes.peaks) / reach_of(scheme.format.code);
      write_input_scale(writer_, *weight, storable_scale(scale, scheme.dtype));
    }
  }

  Job job_;
  std::vector<Site> sites_;
  std::vector<WeightPtr> constants_;  // With the smoothing so far.
  std::vector<ValueId> plain_;
  ThreadPool pool_;
  SafetensorsWriter writer_;
};

}  // namespace

Scheme scheme_named(std::string_view format, bool calibrated) {
  constexpr Format kFourBits{Code::int4, kWidestGroup, true};
  if (format == "fp8")
    return {.format = {Code::fp8}, .inputs = calibrated ? Scheme::fixed_scale : Scheme::scale_per_token};
  if (format == "int4") {
    if (calibrated) fail(ErrorCode::invalid_argument, "the format int4 uses no calibration text; awq does");
    return {.format = kFourBits};
  }
  if (format != "awq" && format != "smoothquant") {
    fail(ErrorCode::invalid_argument, "the format should be fp8, smoothquant, awq or int4, found \"{}\"", format);
  }
  if (!calibrated)
    fail(ErrorCode::invalid_argument, "the format {} needs calibration text, and none was given", format);
  if (format == "awq") return {.format = kFourBits, .smooths = true, .clips = true};
  return {.format = {Code::int8}, .inputs = Scheme::scale_per_token, .smooths = true};
}

Scheme fitted(Scheme scheme, const Graph& graph, DType dtype) {
  scheme.dtype = dtype;
  for (const WeightPtr& weight : constants_of(graph)) {
    if (weight && weight->format()) {
      fail(ErrorCode::unsupported, "the model is quantized already: {} is {}", weight->name(),
           to_string(*weight->format()));
    }
  }
  if (scheme.format.group == 0) return scheme;
  for (const Site& site : find_sites(graph)) {
    const Weight& weight = *graph.value(site.weights.front()).weight;
    scheme.format.group = static_cast<int>(std::gcd(scheme.format.group, weight.columns()));
    if (scheme.format.group < kNarrowestGroup) {
      fail(ErrorCode::unsupported, "4-bit groups need widths that are multiples of {}, but {} has {} columns",
           kNarrowestGroup, weight.name(), weight.columns());
    }
  }
  return scheme;
}

QuantizeReport write_checkpoint(Job job, OutputFolder& output) {
  const std::filesystem::path& source = job.source;
  const std::string config =
      quantized_config(source / "config.json", job.scheme, job.graph.value(job.graph.results.front()).name);
  for (const char* file : kCopiedFiles) {
    if (is_listed(source / file)) output.add(file, read_file(source / file));
  }
  QuantizeReport report = Quantizer(std::move(job), output).run();
  output.add("config.json", config);
  return report;
}

}  // namespace bolide::quantize
