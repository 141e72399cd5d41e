#include "cli/bench/step.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace bolide::cli {
namespace {

bool take_text(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

bool take_number(std::string_view& text, int least, int& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc() && number >= least;
}

bool take_part(std::string_view& text, StepMix& mix) {
  if (mix.streams == 0 && take_text(text, "decode=")) {
    return take_number(text, 1, mix.streams) && take_text(text, "x") && take_number(text, 0, mix.stream_context);
  }
  if (mix.prefix == 0 && take_text(text, "prefix=")) return take_number(text, 1, mix.prefix);
  if (mix.adapters == 0 && take_text(text, "lora=")) {
    return take_number(text, 1, mix.adapters) && take_text(text, "x") && take_number(text, 1, mix.adapter_rank);
  }
  return mix.prompts == 0 && take_text(text, "prompt=") && take_number(text, 1, mix.prompts) && take_text(text, "x") &&
         take_number(text, 1, mix.prompt_length);
}

std::string name_of(const StepMix& mix) {
  const std::string decode = fmt::format("decode={}x{}", mix.streams, mix.stream_context);
  const std::string prompt = fmt::format("prompt={}x{}", mix.prompts, mix.prompt_length);
  const std::string prefix = mix.prefix > 0 ? fmt::format(",prefix={}", mix.prefix) : "";
  const std::string lora = mix.adapters > 0 ? fmt::format(",lora={}x{}", mix.adapters, mix.adapter_rank) : "";
  return (mix.prompts == 0 ? decode : mix.streams == 0 ? prompt : decode + "," + prompt) + prefix + lora;
}

double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

}  // namespace

StepMix parse_step_mix(std::string_view text) {
  StepMix mix{.streams = 0};
  std::string_view rest = text;
  bool is_valid = take_part(rest, mix);
  while (is_valid && take_text(rest, ",")) is_valid = take_part(rest, mix);
  if (!is_valid || !rest.empty() || mix.streams + std::int64_t{mix.prompts} == 0) {
    fail(ErrorCode::invalid_argument,
         "--step must be decode=STREAMSxCONTEXT, prompt=COUNTxLENGTH or both with a comma between, and then "
         "perhaps ,prefix=LENGTH or ,lora=COUNTxRANK, but is '{}'",
         text);
  }
  return mix;
}

StepResult measure(Engine& engine, const StepMix& mix, const Sampling& sampling) {
  StepProfile profile = engine.profile_step(mix, sampling);
  std::ranges::stable_sort(profile.kernels, std::greater(), &KernelProfile::seconds);
  double kernel_seconds = 0;
  for (const KernelProfile& kernel : profile.kernels) kernel_seconds += kernel.seconds;

  const double tokens = mix.streams + static_cast<double>(mix.prompts) * mix.prompt_length;
  StepResult result{.mix = name_of(mix),
                    .milliseconds = 1e3 * profile.seconds,
                    .tokens_per_second = ratio(tokens, profile.seconds),
                    .ceiling_gb_per_second = profile.bytes_per_second / 1e9,
                    .ceiling_tflop_per_second = profile.flops_per_second / 1e12,
                    .kernel_milliseconds = 1e3 * kernel_seconds};
  for (const KernelProfile& kernel : profile.kernels) {
    const double least_seconds =
        std::max(ratio(kernel.bytes, profile.bytes_per_second), ratio(kernel.flops, profile.flops_per_second));
    result.ceiling_percent += 100 * ratio(least_seconds, profile.seconds);
    result.kernels.push_back({.name = kernel.name,
                              .launches = kernel.launches,
                              .microseconds_each = 1e6 * ratio(kernel.seconds, kernel.launches),
                              .share_percent = 100 * ratio(kernel.seconds, kernel_seconds),
                              .gb_per_second = ratio(kernel.bytes, kernel.seconds) / 1e9,
                              .tflop_per_second = ratio(kernel.flops, kernel.seconds) / 1e12,
                              .ceiling_percent = 100 * ratio(least_seconds, kernel.seconds)});
  }
  return result;
}

}  // namespace bolide::cli
