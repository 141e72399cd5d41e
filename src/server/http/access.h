// Keeps web pages from using a server that their visitor can reach.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/http/message.h"

namespace bolide::server {

// Why the request may not be served, if it may not. `loopback_name` is the name that the server was told to listen on
// if that is a loopback address, and empty otherwise.
std::optional<std::string> access_problem(const HttpRequest& request, std::string_view loopback_name);

}  // namespace bolide::server
