#include "server/exchange.h"

#include "core/error.h"
#include "server/catalog.h"

namespace bolide::server {

ServedModel Exchange::model(std::string_view) const { return catalog.first(); }

ServedModel Exchange::adapter(std::string_view name) const {
  fail(ErrorCode::not_found, "there is no adapter '{}'", name);
}

std::vector<ServedModel> Exchange::models() const { return {catalog.first()}; }

RequestId ServedModel::submit(Request request, OutputCallback on_output) const {
  return engine.submit(std::move(request), std::move(on_output));
}

}  // namespace bolide::server
