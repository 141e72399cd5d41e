#include "server/telemetry/tracer.h"

#include <curl/curl.h>

#include <charconv>

#include "core/log.h"
#include "server/http/identifiers.h"
#include "server/telemetry/otlp.h"

namespace bolide::server {
namespace {

constexpr std::chrono::seconds kBatchPeriod(1);
constexpr std::size_t kBatchBytes = 512 << 10;
constexpr std::size_t kMostWaitingBytes = 3 << 20;  // gRPC servers take messages of 4 MiB.
constexpr long kExportTimeoutSeconds = 5;

// Empty unless the text is lower-case hexadecimal.
std::string bytes_of_hex(std::string_view hex) {
  if (hex.find_first_not_of("0123456789abcdef") != hex.npos) return "";
  std::string bytes;
  for (const char* pair = hex.data(); pair != hex.data() + hex.size(); pair += 2) {
    unsigned value = 0;
    std::from_chars(pair, pair + 2, value, 16);
    bytes += static_cast<char>(value);
  }
  return bytes;
}

std::size_t discard(char*, std::size_t, std::size_t size, void*) { return size; }

// The status comes as a header or as a trailer.
std::size_t read_grpc_status(char* data, std::size_t, std::size_t size, std::string* status) {
  constexpr std::string_view kName = "grpc-status: ";
  const std::string_view line(data, size);
  if (line.starts_with(kName)) *status = line.substr(kName.size(), line.find_first_of("\r\n") - kName.size());
  return size;
}

// Returns what went wrong, if anything. A unary gRPC call is one POST over HTTP/2, with a length before the message.
std::string post_export(std::string url, std::string message) {
  const bool grpc = !url.ends_with("/v1/traces");
  if (grpc) {
    url.erase(url.find_last_not_of('/') + 1) += "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
    std::string prefix(1, '\0');
    for (int shift = 24; shift >= 0; shift -= 8) prefix += static_cast<char>(message.size() >> shift);
    message.insert(0, prefix);
  }
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, grpc ? "Content-Type: application/grpc" : "Content-Type: application/x-protobuf"),
      curl_slist_free_all);
  curl_slist_append(headers.get(), grpc ? "TE: trailers" : "Expect:");
  std::string grpc_status = "none";
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* const handle = owner.get();
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  if (grpc) curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE));
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_POSTFIELDS, message.data());
  curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(message.size()));
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, read_grpc_status);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &grpc_status);
  curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(handle, CURLOPT_TIMEOUT, kExportTimeoutSeconds);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  const CURLcode code = curl_easy_perform(handle);
  if (code != CURLE_OK) return fmt::format("{}, over {}", curl_easy_strerror(code), grpc ? "gRPC" : "HTTP");
  return grpc && grpc_status != "0" ? "the collector answered with gRPC status " + grpc_status : "";
}

}  // namespace

Tracer::Tracer(TracerOptions options)
    : options_(std::move(options)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::optional<TraceContext> Tracer::context_of(std::string_view traceparent) {
  // Version, trace, parent and flags, as in 00-<32 digits>-<16 digits>-01.
  if (traceparent.size() == 55 && traceparent.starts_with("00-") && traceparent[35] == '-' && traceparent[52] == '-') {
    TraceContext context{bytes_of_hex(traceparent.substr(3, 32)), bytes_of_hex(traceparent.substr(36, 16))};
    const std::string flags = bytes_of_hex(traceparent.substr(53));
    const auto is_valid = [](const std::string& id) { return id.find_first_not_of('\0') != id.npos; };
    if (is_valid(context.trace) && is_valid(context.parent) && !flags.empty()) {
      return (flags[0] & 1) != 0 ? std::optional(std::move(context)) : std::nullopt;
    }
  }
  return TraceContext{.trace = random_bytes(16)};
}

void Tracer::add(const RequestRecord& record) {
  const std::string spans = encode_spans(record);
  const std::lock_guard lock(mutex_);
  if (spans_.size() > kMostWaitingBytes) {
    overflowed_ = true;
    return;
  }
  spans_ += spans;
  if (spans_.size() > kBatchBytes) filled_.notify_one();
}

void Tracer::run(const std::stop_token& stop) {
  std::string last_problem;
  for (bool last = false; !last;) {
    std::unique_lock lock(mutex_);
    filled_.wait_for(lock, stop, kBatchPeriod, [&] { return spans_.size() > kBatchBytes; });
    last = stop.stop_requested();
    const std::string spans = std::exchange(spans_, {});
    const bool overflowed = std::exchange(overflowed_, false);
    lock.unlock();
    if (spans.empty()) continue;
    std::string problem = post_export(options_.endpoint, encode_export(options_.service_name, spans));
    if (problem.empty() && overflowed) problem = "the collector is too slow";
    if (!problem.empty() && problem != last_problem) log(LogLevel::warning, "traces were lost: {}", problem);
    last_problem = problem;
  }
}

}  // namespace bolide::server
