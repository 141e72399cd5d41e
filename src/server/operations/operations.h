// The routes for those who run the server.
#pragma once

#include "server/exchange.h"

namespace bolide::server {

void report_health(const Exchange& exchange);
// These two also answer while the models load.
void report_liveness(const Exchange& exchange);
void report_readiness(const Exchange& exchange);
void report_metrics(const Exchange& exchange);

// A browser gets the page.
void show_page_or_health(const Exchange& exchange);

void load_adapter(const Exchange& exchange);
void unload_adapter(const Exchange& exchange);

}  // namespace bolide::server
