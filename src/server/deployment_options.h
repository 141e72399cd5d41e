// Who may use a server, and how much.
#pragma once

#include <string>
#include <vector>

#include "server/served_model.h"

namespace bolide::server {

struct DeploymentOptions {
  RequestLimits limits;
  std::vector<std::string> api_keys;    // Anyone may call if there are none.
  std::vector<std::string> admin_keys;  // Nobody may use the admin routes if there are none.
  // A model that has requests and finishes no step for this long is not live.
  double stall_timeout_seconds = 120;
};

}  // namespace bolide::server
