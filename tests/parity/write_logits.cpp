// write_logits OPTIONS_JSON OUTPUT_FILE < requests
//
// Each line of input is a greedy request: its number of new tokens, 1 to score its prompt too or else 0, and its token
// ids, and perhaps the name of an adapter. Requests run at once, except that an empty line waits for those before it.
// For each, the output holds four int32 (cached tokens, new tokens, rows, vocabulary), the new tokens, and the
// float32[rows, vocabulary] logits.
#include <deque>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <sstream>

#include "bolide/engine.h"
#include "weights/config.h"

namespace bolide {
namespace {

class Recording {
 public:
  void add(const Output& part) {
    for (const ScoredToken& token : part.prompt)
      logits_.insert(logits_.end(), token.logits.begin(), token.logits.end());
    for (const ScoredToken& token : part.tokens) {
      tokens_.push_back(token.id);
      logits_.insert(logits_.end(), token.logits.begin(), token.logits.end());
    }
    if (part.finish) last_.set_value(part);
  }

  void write(std::ostream& out, std::int64_t vocabulary) {
    const Output last = last_.get_future().get();
    if (last.error) throw *last.error;
    const auto put = [&](const auto& values) {
      out.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0]));
    };
    put(std::vector<std::int32_t>{static_cast<int>(last.usage.cached_tokens), static_cast<int>(tokens_.size()),
                                  static_cast<int>(logits_.size() / vocabulary), static_cast<int>(vocabulary)});
    put(tokens_);
    put(logits_);
  }

 private:
  std::vector<Token> tokens_;
  std::vector<float> logits_;
  std::promise<Output> last_;
};

EngineOptions parse_options(const Config& json) {
  std::vector<AdapterSource> adapters;
  if (const auto sources = json.object("adapters")) {
    for (const std::string& name : sources->keys()) adapters.push_back({name, *sources->text(name)});
  }
  return {.model = json.text("model").value(),
          .device = json.text("device").value(),
          .dtype = json.text("dtype").value_or("auto"),
          .quantize = json.text("quantize").value_or("none"),
          .kv_cache_dtype = json.text("kv_cache_dtype").value_or("auto"),
          .pack_weights = json.flag("pack_weights").value_or(true),
          .random_weights = json.flag("random_weights").value_or(false),
          .rolling_window = json.integer("rolling_window").value_or(0),
          .attention_sinks = json.integer("attention_sinks").value_or(0),
          .adapters = std::move(adapters),
          .max_context = json.integer("max_context"),
          .kv_cache_tokens = json.integer("kv_cache_tokens"),
          .max_step_tokens = json.integer("max_step_tokens")};
}

Request parse_request(const std::string& line) {
  std::istringstream words(line);
  Request request{.max_tokens = 0, .sampling = {.temperature = 0}, .ignore_eos = true, .logits = true};
  words >> *request.max_tokens >> request.echo;
  request.prompt = std::vector<Token>(std::istream_iterator<Token>(words), {});
  words.clear();
  std::getline(words, request.adapter);
  return request;
}

void run(const EngineOptions& options, std::istream& in, std::ostream& out) {
  std::deque<Recording> recordings;  // Outlives the engine, whose callbacks write to it.
  Engine engine(options);
  for (std::size_t written = 0; in;) {
    for (std::string line; std::getline(in, line) && !line.empty();) {
      engine.submit(parse_request(line),
                    [&recording = recordings.emplace_back()](Output&& part) { recording.add(part); });
    }
    for (; written < recordings.size(); ++written) recordings[written].write(out, engine.model().vocabulary);
  }
}

}  // namespace
}  // namespace bolide

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("usage: write_logits OPTIONS_JSON OUTPUT_FILE < requests");
  std::ofstream out(arguments[2], std::ios::binary);
  bolide::run(bolide::parse_options(bolide::Config::parse(arguments[1], "the options")), std::cin, out);
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
