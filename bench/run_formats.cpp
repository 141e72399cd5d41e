// run_formats MODEL [--random-weights] serves bench/structured_output.py. Each line of input is a list of requests,
// which it submits at once, and answers with a line that lists their texts, endings and times.
#include <chrono>
#include <iostream>
#include <latch>
#include <nlohmann/json.hpp>

#include "bolide/engine.h"
#include "core/json.h"

namespace bolide {
namespace {

struct Answer {
  std::string text;
  std::vector<double> arrivals;  // Of each token, in seconds.
  bool is_complete = false;
  std::string error;
};

Request request_of(const Json& fields) {
  Request request{.max_tokens = fields["max_tokens"].get<int>(),
                  .sampling = {.temperature = fields["temperature"].get<float>(), .seed = fields["seed"].get<int>()},
                  .ignore_eos = fields.value("ignore_eos", false)};
  request.sampling.frequency_penalty = fields.value("frequency_penalty", 0.0f);
  if (const Json& prompt = fields["prompt"]; prompt.is_string()) {
    request.prompt = Chat{.messages = {{.role = "user", .content = prompt}}};
  } else {
    request.prompt = prompt.get<std::vector<Token>>();
  }
  for (const Json& pair : fields.value("bias", Json::array()))
    request.sampling.logit_bias.push_back({pair[0], pair[1]});
  if (fields.contains("schema")) request.format = {.kind = OutputFormat::Kind::json_schema, .source = fields["schema"]};
  return request;
}

Json run(Engine& engine, const Json& batch) {
  std::vector<Request> requests;
  for (const Json& fields : batch) requests.push_back(request_of(fields));
  std::vector<Answer> answers(requests.size());
  std::latch open(std::ssize(requests));
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < requests.size(); ++i) {
    engine.submit(std::move(requests[i]), [&, &answer = answers[i]](Output&& output) {
      const std::chrono::duration<double> now = std::chrono::steady_clock::now() - start;
      answer.arrivals.insert(answer.arrivals.end(), output.tokens.size(), now.count());
      answer.text += output.text;
      answer.is_complete = output.finish == FinishReason::end_of_sequence;
      if (output.error) answer.error = output.error->what();
      if (output.finish) open.count_down();
    });
  }
  open.wait();
  Json reply = Json::array();
  for (const auto& [text, arrivals, is_complete, error] : answers) {
    reply.push_back({{"text", text}, {"arrivals", arrivals}, {"complete", is_complete}, {"error", error}});
  }
  return reply;
}

}  // namespace
}  // namespace bolide

int main(int count, char** arguments) {
  using namespace bolide;
  EngineOptions options{.model = arguments[1]};
  options.random_weights = count > 2;
  Engine engine(options);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << run(engine, parse_json(line, "the requests", ErrorCode::invalid_argument)) << std::endl;
  }
}
