// Keeps web pages from using a server that their visitor can reach.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/message.h"

namespace bolide::server {

struct Access {
  // The name that the server was told to listen on if that is a loopback address, and empty otherwise.
  std::string loopback_name;
  std::vector<std::string> allowed_origins;  // "*" allows every one.

  // Why the request may not be served, if it may not.
  std::optional<std::string> problem(const HttpRequest& request) const;
  // What lets a page of an allowed origin read the reply. Empty for any other request.
  Headers cross_origin_headers(const HttpRequest& request) const;
  // The answer, if the request is a browser's question whether an allowed origin may send another.
  std::optional<HttpResponse> preflight(const HttpRequest& request) const;

 private:
  bool is_listed(std::string_view origin) const;
};

}  // namespace bolide::server
