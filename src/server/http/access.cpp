#include "server/http/access.h"

#include <arpa/inet.h>
#include <strings.h>

namespace bolide::server {
namespace {

bool names_loopback(std::string_view host, std::string_view loopback_name) {
  const std::string name(host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return name == "::1" || name == loopback_name || strcasecmp(name.c_str(), "localhost") == 0;
}

}  // namespace

std::optional<std::string> access_problem(const HttpRequest& request, std::string_view loopback_name) {
  const std::string host(request.header("host"));
  // A page can point its own name at 127.0.0.1, and is then of the same origin as this server.
  if (!loopback_name.empty() && !host.empty() && !names_loopback(host, loopback_name)) {
    return "this server listens on loopback, so the Host header must be localhost or a loopback address";
  }
  // Browsers send some cross-origin requests without asking first, so leaving out CORS headers is not enough.
  const std::string_view origin = request.header("origin");
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    return "cross-origin requests are not allowed: the Origin header must match the Host header";
  }
  return std::nullopt;
}

}  // namespace bolide::server
