// Which path does what.
#pragma once

#include "server/http/server.h"
#include "server/served_model.h"

namespace bolide::server {

class Routes final : public HttpService {
 public:
  explicit Routes(ServedModel model) : model_(std::move(model)) {}

  void handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) override;
  HttpResponse refuse(int status, std::string message) const override;

 private:
  const ServedModel model_;
};

}  // namespace bolide::server
