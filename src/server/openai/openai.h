// The routes of OpenAI's API.
#pragma once

#include <memory>

#include "server/failure.h"
#include "server/http/responder.h"
#include "server/served_model.h"

namespace bolide::server::openai {

void complete(const ServedModel& model, const HttpRequest& request, const std::shared_ptr<Responder>& responder);
void complete_chat(const ServedModel& model, const HttpRequest& request, const std::shared_ptr<Responder>& responder);
void list_models(const ServedModel& model, const HttpRequest& request, const std::shared_ptr<Responder>& responder);

HttpResponse error_response(const Failure& failure);

}  // namespace bolide::server::openai
