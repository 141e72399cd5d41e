// Random names for requests, spans and the like.
#pragma once

#include <string>
#include <string_view>

namespace bolide::server {

// Cannot be guessed.
std::string random_bytes(std::size_t count);
std::string hex_of(std::string_view bytes);

// The id that a client or a proxy gave, if it is short and plain enough for a log. Otherwise a new one.
std::string request_id(std::string_view given);

}  // namespace bolide::server
