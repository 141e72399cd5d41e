#include <fmt/core.h>

#include "server/json_writer.h"
#include "server/openai/openai.h"

namespace bolide::server::openai {

void list_models(const Exchange& exchange) {
  const ServedModel model = exchange.model();
  exchange.responder->send(
      {.body = fmt::format(R"({{"object":"list","data":[{{"id":{},"object":"model","created":{},)"
                           R"("owned_by":"bolide","max_model_len":{}}}]}})",
                           quoted_json(model.name), model.loaded_at, model.engine.model().max_context)});
}

}  // namespace bolide::server::openai
