// Frequencies are computed in float32, as transformers computes them: a position multiplies their rounding error.
#include "nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "ops/rotary.h"

namespace bolide::nn {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr NumberRange kFactorRange{1e-6, 1e6};
constexpr NumberRange kOptionRange{0, 1e6};

Config rope_parameters(const Config& config, std::string_view layer_type) {
  std::optional<Config> parameters = config.object("rope_scaling");
  if (!parameters || parameters->empty()) parameters = config.object("rope_parameters");
  if (!parameters) return Config::parse("{}", "rope_parameters");
  if (!parameters->has("full_attention") && !parameters->has("sliding_attention")) return *parameters;
  if (!parameters->has(layer_type)) parameters->reject(layer_type, "an object");
  return *parameters->object(layer_type);
}

double required_factor(const Config& parameters, std::string_view key) {
  if (!parameters.has(key)) parameters.reject(key, "a number");
  return *parameters.number(key, kFactorRange);
}

// `share` is 0 for a frequency that stays as it is, and 1 for one that is divided by the whole factor.
float interpolate(float frequency, double factor, double share) {
  const auto clamped = static_cast<float>(std::clamp(share, 0.0, 1.0));
  return frequency / static_cast<float>(factor) * clamped + frequency * (1 - clamped);
}

void scale_as_llama3(std::vector<float>& frequencies, const Config& parameters, int trained_positions) {
  const double factor = required_factor(parameters, "factor");
  const double low = required_factor(parameters, "low_freq_factor");
  const double high = required_factor(parameters, "high_freq_factor");
  if (high < low) parameters.reject("high_freq_factor", "at least low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = trained_positions * double{frequency} / kTurn;
    frequency = interpolate(frequency, factor, turns <= low ? 1 : (high - turns) / (high - low));
  }
}

void scale_as_yarn(std::vector<float>& frequencies, const Config& parameters, int trained_positions, double base,
                   double factor) {
  const auto pairs = static_cast<double>(frequencies.size());
  // The pair that makes a given number of turns over the trained context.
  const auto pair_turning = [&](std::string_view key, double fallback) {
    const double turns = parameters.number(key, kOptionRange).value_or(0);
    return pairs * std::log(trained_positions / ((turns > 0 ? turns : fallback) * kTurn)) / std::log(base);
  };
  double first = pair_turning("beta_fast", 32), last = pair_turning("beta_slow", 1);
  if (parameters.flag("truncate").value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double ramp = first == last ? 0.001 : last - first;
  for (int pair = 0; pair < pairs; ++pair) {
    frequencies[pair] = interpolate(frequencies[pair], factor, (pair - first) / ramp);
  }
}

double yarn_amplitude(const Config& parameters, double factor) {
  if (const auto given = parameters.number("attention_factor", kOptionRange)) return *given;
  const auto amplitude = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double above = parameters.number("mscale", kOptionRange).value_or(0);
  const double below = parameters.number("mscale_all_dim", kOptionRange).value_or(0);
  return above > 0 && below > 0 ? amplitude(above) / amplitude(below) : amplitude(1);
}

}  // namespace

Rotary::Rotary(const Config& config, const RotaryOptions& options) : max_context_(options.positions) {
  const Config parameters = rope_parameters(config, options.layer_type);
  const auto holder = [&](std::string_view key) -> const Config& { return parameters.has(key) ? parameters : config; };

  constexpr std::string_view kPartial = "partial_rotary_factor", kTrained = "original_max_position_embeddings";
  if (const double part = holder(kPartial).number(kPartial, {0, 1}).value_or(1); part != 1) {
    fail(ErrorCode::unsupported, "{} is {}; only whole heads can be rotated", holder(kPartial).describe(kPartial),
         part);
  }
  if (options.head_size % 2 != 0 || options.head_size < 4) {
    fail(ErrorCode::unsupported, "{} should be even and at least 4 for rotary embeddings, found {}",
         config.describe("head_dim"), options.head_size);
  }

  const double base = holder("rope_theta").number("rope_theta", {.min = 1.001}).value_or(10000);
  for (int i = 0; i < options.head_size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(options.head_size);
    frequencies_.push_back(1 / std::pow(static_cast<float>(base), exponent));
  }
  // GGUF files store Llama 3's scaling as its result.
  constexpr std::string_view kDivisors = "frequency_divisors";
  const std::vector<double> divisors = parameters.numbers(kDivisors, kFactorRange);
  if (!divisors.empty() && divisors.size() != frequencies_.size()) {
    parameters.reject(kDivisors, fmt::format("a list of {} numbers", frequencies_.size()));
  }
  for (std::size_t i = 0; i < divisors.size(); ++i) frequencies_[i] /= static_cast<float>(divisors[i]);

  // Unlike the other keys, this one has priority at the top level.
  const int trained = (config.has(kTrained) ? config : parameters).integer(kTrained).value_or(options.positions);
  const auto extend_context = [&](double tokens) { max_context_ = std::max<std::int64_t>(max_context_, tokens); };
  const std::string_view type_key = parameters.has("rope_type") ? "rope_type" : "type";
  const std::string type = parameters.text(type_key).value_or("default");
  if (type == "linear") {
    const double factor = required_factor(parameters, "factor");
    for (float& frequency : frequencies_) frequency /= static_cast<float>(factor);
    extend_context(options.positions * factor);
  } else if (type == "dynamic") {
    const double factor = required_factor(parameters, "factor");
    scaling_ = {.dynamic_from = options.positions, .dynamic_factor = static_cast<float>(factor)};
    extend_context(options.positions * factor);
  } else if (type == "yarn") {
    const double factor =
        parameters.number("factor", kFactorRange).value_or(static_cast<double>(options.positions) / trained);
    scale_as_yarn(frequencies_, parameters, trained, base, factor);
    scaling_.amplitude = static_cast<float>(yarn_amplitude(parameters, factor));
    extend_context(trained * factor);
  } else if (type == "llama3") {
    scale_as_llama3(frequencies_, parameters, trained);
  } else if (type != "default") {
    fail(ErrorCode::unsupported, "{} is {}; the supported types are default, linear, dynamic, yarn and llama3",
         parameters.describe(type_key), type);
  }
}

Heads Rotary::operator()(const Heads& x) const {
  Network& network = x.value.network();
  network.limit_context(max_context_);
  return {x.value.then(Rotate(), {network.rotations(frequencies_, scaling_)}, x.value.name() + ".rotated"), x.size};
}

}  // namespace bolide::nn
