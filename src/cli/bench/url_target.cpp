#include <nlohmann/json.hpp>

#include "cli/bench/http_client.h"
#include "cli/bench/targets.h"
#include "core/error.h"
#include "core/json.h"
#include "server/json_writer.h"

namespace bolide::cli {
namespace {

// A server does not tell its vocabulary, and any that can spell every byte has these ids.
constexpr Token kSafeVocabulary = 256;
constexpr std::size_t kMaxEventBytes = 1 << 20;

// Reads one request's server-sent events into its record.
class EventReader {
 public:
  explicit EventReader(TimedRequest& request) : request_(&request) {}

  void operator()(std::string_view piece) {
    const Clock::time_point now = Clock::now();
    for (std::size_t end; (end = piece.find('\n')) != piece.npos; piece.remove_prefix(end + 1)) {
      read_line(line_.append(piece, 0, end), now);
      line_.clear();
    }
    line_ += piece;
    if (line_.size() > kMaxEventBytes) fail(ErrorCode::io, "the server sent a line of over {} bytes", kMaxEventBytes);
  }

 private:
  void read_line(std::string_view line, Clock::time_point now) {
    if (!line.starts_with("data:")) return;
    line.remove_prefix(std::min(line.find_first_not_of(' ', 5), line.size()));
    if (line.starts_with("[DONE]")) return;
    Json event = parse_json(line, "an event from the server", ErrorCode::io);
    try {
      if (event.contains("error")) fail(ErrorCode::io, "the server failed a request: {}", event["error"].dump());
      // Some servers end with an event that has no token, only the reason.
      Json& choice = event["choices"][0];
      if (choice.is_object() && (!choice.value("text", "").empty() || choice["finish_reason"].is_null() ||
                                 std::ssize(request_->arrivals) + 1 == request_->output_length)) {
        request_->arrivals.push_back(now);
      }
      if (event.contains("usage") && event["usage"].is_object()) read_usage(event["usage"]);
    } catch (const Json::exception& error) {
      fail(ErrorCode::io, "an event from the server is not in OpenAI's form: {}", error.what());
    }
  }

  void read_usage(Json& usage) {
    const Json& cached = usage["prompt_tokens_details"]["cached_tokens"];
    request_->usage = {.prompt_tokens = usage.at("prompt_tokens"),
                       .cached_tokens = cached.is_null() ? 0 : cached.get<std::int64_t>(),
                       .output_tokens = usage.at("completion_tokens")};
  }

  TimedRequest* request_;
  std::string line_;
};

std::string completions_url(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/completions")) return url;
  return url + (url.ends_with("/v1") ? "/completions" : "/v1/completions");
}

std::vector<std::string> request_headers(const std::string& api_key) {
  // An empty Expect keeps libcurl from spending a round trip before a long prompt.
  std::vector<std::string> headers = {"Content-Type: application/json", "Expect:"};
  if (!api_key.empty()) headers.push_back("Authorization: Bearer " + api_key);
  return headers;
}

class UrlTarget final : public Target {
 public:
  UrlTarget(std::string url, const std::string& model, const std::string& api_key)
      : client_(completions_url(std::move(url)), request_headers(api_key)), model_json_(server::quoted_json(model)) {}

  Token vocabulary() const override { return kSafeVocabulary; }
  bool outlives_run() const override { return true; }

  void run(std::vector<TimedRequest>& requests, Clock::time_point start, const RunOptions& options) override {
    for (TimedRequest& request : requests) {
      std::string body = fmt::format(R"({{"model":{},"max_tokens":{},"temperature":{},"ignore_eos":true,"stream":true,)"
                                     R"("stream_options":{{"include_usage":true}},"prompt":[)",
                                     model_json_, request.output_length, options.temperature);
      server::append_each(body, request.prompt, [&](Token id) { server::append_integer(body, id); });
      client_.wait_until(start + request.delay);
      client_.wait(options.streams - 1);
      request.sent = Clock::now();
      client_.post(std::move(body) + "]}", EventReader(request), [&](const Error& error) {
        if (!options.records_errors) throw error;
        request.error = error;
      });
    }
    client_.wait(0);
  }

 private:
  HttpClient client_;
  std::string model_json_;
};

}  // namespace

std::unique_ptr<Target> url_target(std::string url, const std::string& model, const std::string& api_key) {
  return std::make_unique<UrlTarget>(std::move(url), model, api_key);
}

}  // namespace bolide::cli
