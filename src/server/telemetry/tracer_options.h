// Where traces go.
#pragma once

#include <string>

namespace bolide::server {

struct TracerOptions {
  // OTLP over HTTP if it ends in /v1/traces, and over gRPC otherwise. Nothing is traced if it is empty.
  std::string endpoint;
  std::string service_name = "bolide";
};

}  // namespace bolide::server
