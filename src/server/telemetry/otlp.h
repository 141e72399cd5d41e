// OpenTelemetry's trace messages, in the protobuf wire format.
#pragma once

#include <string>
#include <string_view>

#include "server/telemetry/record.h"

namespace bolide::server {

// A span for a traced request, and one inside it for each of its phases. Those of several requests may be joined.
std::string encode_spans(const RequestRecord& record);

// An ExportTraceServiceRequest.
std::string encode_export(std::string_view service_name, std::string_view spans);

}  // namespace bolide::server
