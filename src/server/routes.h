// Which path does what.
#pragma once

#include "server/catalog.h"
#include "server/http/server.h"

namespace bolide::server {

class Routes final : public HttpService {
 public:
  explicit Routes(ServedModel model) : catalog_(std::move(model)) {}

  void handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) override;
  HttpResponse refuse(int status, std::string message) const override;

 private:
  Catalog catalog_;
};

}  // namespace bolide::server
