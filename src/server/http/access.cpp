#include "server/http/access.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>

namespace bolide::server {
namespace {

bool names_loopback(std::string_view host, std::string_view loopback_name) {
  const std::string name(host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return name == "::1" || name == loopback_name || strcasecmp(name.c_str(), "localhost") == 0;
}

}  // namespace

std::optional<std::string> Access::problem(const HttpRequest& request) const {
  const std::string host(request.header("host"));
  // A page can point its own name at 127.0.0.1, and is then of the same origin as this server.
  if (!loopback_name.empty() && !host.empty() && !names_loopback(host, loopback_name)) {
    return "this server listens on loopback, so the Host header must be localhost or a loopback address";
  }
  // Browsers send some cross-origin requests without asking first, so leaving out CORS headers is not enough.
  const std::string_view origin = request.header("origin");
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host && !is_listed(origin)) {
    return "cross-origin requests are not allowed: the Origin header must match the Host header or --cors-allow-origin";
  }
  return std::nullopt;
}

Headers Access::cross_origin_headers(const HttpRequest& request) const {
  const std::string_view origin = request.header("origin");
  if (!is_listed(origin)) return {};
  return {
      {"Access-Control-Allow-Origin", std::string(origin)}, {"Access-Control-Expose-Headers", "*"}, {"Vary", "Origin"}};
}

std::optional<HttpResponse> Access::preflight(const HttpRequest& request) const {
  if (request.method != "OPTIONS" || !is_listed(request.header("origin"))) return std::nullopt;
  return HttpResponse{.headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                                  {"Access-Control-Allow-Headers", "*, Authorization"},
                                  {"Access-Control-Max-Age", "600"}}};
}

bool Access::is_listed(std::string_view origin) const {
  return !origin.empty() &&
         std::ranges::any_of(allowed_origins, [&](const std::string& one) { return one == origin || one == "*"; });
}

}  // namespace bolide::server
