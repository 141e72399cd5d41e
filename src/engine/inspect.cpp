// The steps of start-up without the loading, each of which goes on as far as it can after another has failed.
#include "bolide/inspect.h"

#include <algorithm>
#include <optional>

#include "bolide/check.h"
#include "engine/devices.h"
#include "engine/sizing.h"
#include "engine/source.h"
#include "engine/text_model.h"
#include "weights/gguf/names.h"

namespace bolide {

Inspection inspect(const EngineOptions& options) {
  const std::filesystem::path folder = locate(options, /*with_weights=*/false);
  const bool is_gguf = gguf::is_file(folder);
  const auto config = is_gguf ? std::nullopt : std::optional(Config::read(folder / "config.json"));
  Inspection found{.devices = list_devices()};
  const auto attempt = [&](const auto& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      if (!std::ranges::count(found.problems, error.what())) found.problems.emplace_back(error.what());
      return false;
    }
  };

  std::unique_ptr<Device> device;
  attempt([&] {
    check_options(options);
    device = open_device(options);
    const DeviceInfo opened = device->info();
    const auto listed = std::ranges::find(found.devices, opened.kind, &DeviceInfo::kind);
    if (listed != found.devices.end()) *listed = opened;
  });

  // If the stored weights are missing or wrong, made-up ones still show what the configuration needs.
  std::optional<Model> model;
  const auto build = [&](const Checkpoint& checkpoint) {
    const DType dtype = dtype_for(checkpoint, options);
    found.model.dtype = name_of(dtype);
    model = build_for(checkpoint, device ? device->target() : Target{}, options);
    found.model = describe(*model, dtype);
  };
  if (config) attempt([&] { found.model.architecture = architecture_of(*config); });
  attempt([&] {
    if (const auto checkpoint = open_checkpoint(folder, options)) build(*checkpoint);
  });
  if (!model && !is_gguf) attempt([&] { build(Checkpoint::random(folder)); });

  if (model && device) {
    attempt([&] {
      const Layout layout = plan_layout(*model, device->target(), device->info(), options);
      found.plan = layout.memory;
      found.model.max_context = layout.max_context;
    });
  }

  std::optional<TextSource> text;
  if (!attempt([&] { text.emplace(folder); })) return found;
  attempt([&] { found.model.has_tokenizer = text->tokenizer().has_value(); });
  if (const auto chat_template = text->chat_template()) {
    found.model.has_chat_template = true;
    attempt([&] {
      try {
        chat_template->render({.messages = {{.role = "user", .content = "Hello"}}});
      } catch (const Error& error) {
        // A template that works may still refuse this conversation.
        if (error.code() != ErrorCode::invalid_argument) throw;
      }
    });
  }
  return found;
}

}  // namespace bolide
