// The metrics that are read from the engines at each scrape.
#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "server/deployment.h"

namespace bolide::server {

std::vector<prometheus::MetricFamily> engine_metrics(const Deployment& deployment);

}  // namespace bolide::server
