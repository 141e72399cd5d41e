// What a route is, and what it is given. The caller's key has been checked before a route runs.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "server/failure.h"
#include "server/http/responder.h"
#include "server/served_model.h"

namespace bolide::server {

struct Deployment;

// Valid until the route returns; the responder may be kept.
struct Exchange {
  const HttpRequest& request;
  const std::shared_ptr<Responder>& responder;
  std::string_view parameter;  // What a route's final {placeholder} stood for.
  Deployment& deployment;
  const std::shared_ptr<Visit>& visit;

  // The model or adapter of that name. No name, or a client's placeholder, gives the first model, and so does any name
  // if nothing else can be served. Otherwise fails with `not_found`.
  ServedModel model(std::string_view name = {}) const;
  // Fails with `not_found` unless an adapter has that name.
  ServedModel adapter(std::string_view name) const;
  // Every model, each followed by its adapters.
  std::vector<ServedModel> models() const;
};

enum class RouteKind {
  generation,  // Counted in the metrics, and refused while the server drains.
  query,
  probe,  // Needs no key, and is not logged.
  admin,  // Needs the admin key.
};

struct Route {
  std::string_view method;
  std::string_view path;  // May end in a {placeholder}, which takes the rest of the path.
  RouteKind kind;
  void (*handle)(const Exchange&);  // May throw until it has begun the reply.
  HttpResponse (*word_failure)(const Failure&);
};

// The routes of the protocols.
std::span<const Route> api_routes();

}  // namespace bolide::server
