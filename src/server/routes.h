// Takes each request to its route, past the keys, and makes it known to the telemetry.
#pragma once

#include <vector>

#include "server/deployment.h"
#include "server/exchange.h"
#include "server/http/server.h"

namespace bolide::server {

class Routes final : public HttpService {
 public:
  explicit Routes(Deployment& deployment);

  void handle(const HttpRequest& request, const std::shared_ptr<Responder>& responder) override;
  void refuse(const HttpRequest& request, const std::shared_ptr<Responder>& responder, int status,
              std::string message) override;
  bool wants_body(const HttpRequest& request) const override;
  bool answers_while_loading(const HttpRequest& request) const override;
  bool watch() override;

 private:
  const Route* find(const HttpRequest& request) const;
  std::optional<Failure> denial(const HttpRequest& request, const Route* route) const;
  HttpResponse no_route(const HttpRequest& request) const;
  std::shared_ptr<Visit> begin_visit(const HttpRequest& request, const Route* route, Responder& responder) const;

  Deployment& deployment_;
  std::vector<const Route*> routes_;
};

}  // namespace bolide::server
