#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "server/deployment.h"
#include "server/fields.h"
#include "server/json_writer.h"
#include "server/operations/operations.h"

namespace bolide::server {
namespace {

constexpr std::size_t kLongestAdapterName = 200;

// Names go into metrics as a list with commas.
std::string read_adapter_name(const Field& field) {
  std::string name = *field.required().string();
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~' && letter != ','; };
  if (name.empty() || name.size() > kLongestAdapterName || !std::ranges::all_of(name, is_plain)) {
    field.refuse(
        fmt::format("must be 1 to {} printable ASCII characters, without spaces or commas", kLongestAdapterName));
  }
  return name;
}

// Loading takes a worker for as long as it lasts, and the others are needed for requests.
std::unique_lock<std::mutex> lock_adapters(Deployment& deployment) {
  std::unique_lock lock(deployment.changing_adapters, std::try_to_lock);
  if (!lock) fail(ErrorCode::overloaded, "another adapter is being loaded");
  return lock;
}

}  // namespace

void load_adapter(const Exchange& exchange) {
  Fields fields(Field::parse(exchange.request.body));
  const Field name_field = fields["lora_name"], source = fields["lora_path"];
  const std::string name = read_adapter_name(name_field), path = *source.required().string();
  const bool replaces = fields["load_inplace"].boolean().value_or(false);
  const ServedModel base = exchange.model(fields["model"].string().value_or(""));
  fields.finish();

  const auto lock = lock_adapters(exchange.deployment);
  for (const ServedModel& other : exchange.models()) {
    if (other.name != name) continue;
    if (other.adapter.empty() || &other.host != &base.host)
      name_field.refuse("is taken by a model or another's adapter");
    if (!replaces) name_field.refuse("is taken: set 'load_inplace' to replace that adapter");
  }
  AdapterInfo adapter;
  try {
    adapter = base.engine.load_adapter(name, path);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device || error.code() == ErrorCode::internal) throw;
    source.refuse(fmt::format("cannot be loaded: {}", error.what()));
  }
  log(LogLevel::info, "loaded the adapter {} for {}", name, base.host.name);
  exchange.responder->send(
      {.body = fmt::format(R"({{"lora_name":{},"model":{},"rank":{},"bytes":{}}})", quoted_json(name),
                           quoted_json(base.host.name), adapter.rank, adapter.bytes)});
}

void unload_adapter(const Exchange& exchange) {
  Fields fields(Field::parse(exchange.request.body));
  const std::string name = *fields["lora_name"].required().string();
  fields.finish();

  const auto lock = lock_adapters(exchange.deployment);
  exchange.adapter(name).engine.unload_adapter(name);
  log(LogLevel::info, "unloaded the adapter {}", name);
  exchange.responder->send({.body = fmt::format(R"({{"lora_name":{}}})", quoted_json(name))});
}

}  // namespace bolide::server
