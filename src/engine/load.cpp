#include "engine/load.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <random>
#include <utility>

#include "bolide/check.h"
#include "core/log.h"
#include "engine/devices.h"
#include "engine/sizing.h"
#include "engine/source.h"
#include "ops/sinks.h"
#include "weights/quantized/layers.h"

namespace bolide {
namespace {

class Phases {
 public:
  // Runs `work`, and logs when it began and ended.
  template <class Work>
  auto run(const char* name, const Work& work) const {
    const double began = elapsed();
    auto result = work();
    log(LogLevel::debug, "start-up: {} from {:.1f} to {:.1f} ms", name, began, elapsed());
    return result;
  }
  template <class Work>
  auto start(const char* name, Work work) const {
    return std::async(std::launch::async, [this, name, work] { return run(name, work); });
  }

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double, std::milli>(Clock::now() - origin_).count(); }

  Clock::time_point origin_ = Clock::now();
};

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

}  // namespace

LoadedModel load(const EngineOptions& options) {
  check_options(options);
  const Phases phases;
  auto opening = phases.start("opening the device", [&] { return open_device(options); });
  auto folder = phases.run("finding the model", [&] { return locate(options, /*with_weights=*/false); });
  auto reading = phases.start("loading the tokenizer", [&options, folder] {
    return TextModel(TextSource(folder), options.parse_control_tokens);
  });
  auto checkpoint = phases.run("parsing the checkpoint", [&] { return open_checkpoint(folder, options); });

  std::unique_ptr<Device> device = opening.get();
  const Target& target = device->target();
  if (!checkpoint) {
    plan_layout(build_for(Checkpoint::random(folder), target, options), target, device->info(), options);
    checkpoint = phases.run("downloading", [&] { return Checkpoint::open(locate(options, /*with_weights=*/true)); });
  }
  const Model model = phases.run("building the graph", [&] { return build_for(*checkpoint, target, options); });
  if (const QuantizedLayers* layers = checkpoint->quantized_layers();
      layers &&
      std::ranges::any_of(layers->scheme().rules, [](auto& rule) { return rule.layer && rule.layer->fp4_input; })) {
    log(LogLevel::warning, "the checkpoint asks for 4-bit activations; they are not rounded, only the weights are FP4");
  }
  Layout layout = phases.run("compiling", [&] { return plan_layout(model, target, device->info(), options); });
  if (!options.max_context && layout.max_context < model.max_context) {
    log(LogLevel::warning, "the context is limited to the {} tokens that the KV cache holds; the model allows {}",
        layout.max_context, model.max_context);
  }
  const RollingRules rolling{.standing = {options.rolling_window, options.attention_sinks},
                             .can_roll = layout.program.graph.nodes.front().as<MoveSinks>() != nullptr,
                             .longest_cache = model.length_dependent_from > 0
                                                  ? std::min(layout.max_context, model.length_dependent_from - 1)
                                                  : layout.max_context};
  if (options.rolling_window != 0) rolling.check(rolling.standing);
  auto runner = phases.run("loading the weights",
                           [&] { return std::make_unique<Runner>(*device, std::move(layout.program), layout.pages); });
  TextModel text = reading.get();

  Validator validator{.model = describe(model, dtype_for(*checkpoint, options)),
                      .generation = checkpoint->generation(),
                      .length_dependent_from = model.length_dependent_from,
                      .seed_base = random_seed()};
  validator.model.max_context = layout.max_context;
  validator.rolling = rolling;
  validator.max_prompt_tokens = options.max_prompt_tokens;
  validator.model.has_tokenizer = text.tokenizer().has_value();
  validator.model.has_chat_template = text.has_chat_template();
  if (text.tokenizer() && text.tokenizer()->eos()) validator.generation.eos_tokens.push_back(*text.tokenizer()->eos());
  for (const std::string& setting : validator.generation.unapplied) {
    log(LogLevel::warning, "the checkpoint's generation settings ask for {}, which is not applied", setting);
  }
  return {.device = std::move(device),
          .runner = std::move(runner),
          .text = std::move(text),
          .validator = std::move(validator),
          .memory = layout.memory,
          .resident_pages = layout.resident_pages};
}

}  // namespace bolide
