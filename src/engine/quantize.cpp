#include "bolide/quantize.h"

#include <algorithm>
#include <utility>

#include "bolide/check.h"
#include "core/error.h"
#include "core/host.h"
#include "engine/devices.h"
#include "engine/sizing.h"
#include "engine/source.h"
#include "engine/text_model.h"
#include "engine/windows.h"
#include "quantize/quantizer.h"
#include "weights/gguf/names.h"

namespace bolide {
namespace {

void check_quantize_options(const QuantizeOptions& options) {
  const EngineOptions& engine = options.engine;
  check_options(engine);
  if (engine.quantize != "none" || engine.kv_cache_dtype != "auto" || engine.random_weights ||
      !engine.adapters.empty()) {
    fail(ErrorCode::invalid_argument,
         "adapters, quantize, kv_cache_dtype and random_weights do not apply to writing a model");
  }
  if (options.max_shard_bytes < 1) {
    fail(ErrorCode::invalid_argument, "max_shard_bytes should be at least 1, found {}", options.max_shard_bytes);
  }
  if (options.calibration) check_corpus(*options.calibration);
}

std::vector<quantize::Window> calibration_windows(const Corpus& corpus, const TextSource& text,
                                                  const ModelInfo& model) {
  std::vector<quantize::Window> all = cut_windows(corpus, text.tokenizer(), model);
  const std::int64_t count = std::min(std::ssize(all), corpus.max_windows.value_or(kDefaultCalibrationWindows));
  std::vector<quantize::Window> picked(count);
  for (std::int64_t i = 0; i < count; ++i) picked[i] = std::move(all[i * std::ssize(all) / count]);
  return picked;
}

}  // namespace

QuantizeReport quantize_model(const QuantizeOptions& options) {
  check_quantize_options(options);
  const EngineOptions& engine = options.engine;
  const quantize::Scheme scheme = quantize::scheme_named(options.format, options.calibration.has_value());
  quantize::OutputFolder output(options.output);
  const std::unique_ptr<Device> device = open_device(engine);

  // What can be refused without the weights is refused before they are downloaded.
  std::filesystem::path folder = locate(engine, /*with_weights=*/false);
  if (gguf::is_file(folder)) {
    fail(ErrorCode::unsupported, "{} is a GGUF file; quantizing needs a safetensors checkpoint", folder.string());
  }
  std::optional<Checkpoint> checkpoint = open_checkpoint(folder, engine);
  if (!checkpoint) {
    quantize::fitted(scheme, build_for(Checkpoint::random(folder), device->target(), engine).graph, DType::f32);
    folder = locate(engine, /*with_weights=*/true);
    checkpoint = Checkpoint::open(folder);
  }
  const Model model = build_for(*checkpoint, device->target(), engine);
  const DType dtype = dtype_for(*checkpoint, engine);
  quantize::Job job{.source = folder,
                    .checkpoint = *checkpoint,
                    .graph = model.graph,
                    .scheme = quantize::fitted(scheme, model.graph, dtype),
                    .device = *device,
                    .threads = engine.threads.value_or(usable_cores()),
                    .max_shard_bytes = options.max_shard_bytes,
                    .on_progress = options.on_progress};
  if (options.calibration) {
    job.calibration = calibration_windows(*options.calibration, TextSource(folder), describe(model, dtype));
  }
  QuantizeReport report = quantize::write_checkpoint(std::move(job), output);
  output.commit();
  if (options.on_progress) options.on_progress(1);
  return report;
}

}  // namespace bolide
