// match_format TOKENIZER_FOLDER reads one JSON request a line, and answers each with a line:
//   {"format": {...}, "texts": [...], "walks": N}
//   {"error": "...", "unsupported": false} or {"passed": [...], "walks": [...], and processor times}
// A text passes if the masks allow each of its tokens and then the end token. A walk takes allowed tokens at random,
// and is null if it did not end.
#include <algorithm>
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "core/error.h"
#include "core/json.h"
#include "text/grammar/matcher.h"

namespace bolide {
namespace {

OutputFormat format_of(const Json& fields) {
  const std::vector<std::string> kinds{"json", "json_schema", "regex", "choice", "ebnf"};
  OutputFormat format{.kind = static_cast<OutputFormat::Kind>(
                          std::ranges::find(kinds, fields["kind"].get<std::string>()) - kinds.begin()),
                      .source = fields.value("source", ""),
                      .choices = fields.value("choices", std::vector<std::string>()),
                      .after = fields.value("after", "")};
  for (const Json& part : fields.value("parts", Json::array())) format.parts.push_back(format_of(part));
  return format;
}

double seconds_since(std::clock_t start) { return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC; }

class Driver {
 public:
  explicit Driver(const char* folder) : tokenizer_(folder) {}

  Json answer(const Json& request) {
    const std::clock_t start = std::clock();
    const Matcher first(compiler_.compile(format_of(request["format"])));
    Json reply{{"compile_seconds", seconds_since(start)}, {"passed", Json::array()}, {"walks", Json::array()}};
    for (const Json& text : request["texts"]) reply["passed"].push_back(passes(first, text.get<std::string>()));
    for (int count = request["walks"]; count > 0; --count) reply["walks"].push_back(walk(first));
    reply["mask_seconds"] = std::exchange(mask_seconds_, {});
    return reply;
  }

 private:
  static constexpr int kLongestWalk = 600;

  void fill(Matcher& matcher) {
    const std::clock_t start = std::clock();
    matcher.fill(mask_);
    mask_seconds_.push_back(seconds_since(start));
  }

  bool allows(Token token) const { return mask_[token / 32] >> token % 32 & 1; }

  bool passes(Matcher matcher, const std::string& text) {
    std::vector<Token> tokens = tokenizer_.encode(text, {.add_special_tokens = false});
    tokens.push_back(end_);
    return std::ranges::all_of(tokens, [&](Token token) {
      fill(matcher);
      if (allows(token) && !matcher.accept(token)) fail(ErrorCode::internal, "a mask allowed a wrong token");
      return allows(token);
    });
  }

  // Half of the time it takes what closes something, so that most walks end.
  Json walk(Matcher matcher) {
    std::vector<Token> tokens;
    while (tokens.size() < kLongestWalk) {
      fill(matcher);
      std::vector<Token> allowed, closing;
      for (Token token = 0; token < tokenizer_.size(); ++token) {
        if (!allows(token)) continue;
        allowed.push_back(token);
        if (token == end_ || tokenizer_.token_bytes(token).find_first_of("\"]}") != std::string_view::npos) {
          closing.push_back(token);
        }
      }
      if (allowed.empty()) fail(ErrorCode::internal, "a dead end after {}", tokenizer_.decode(tokens));
      const std::vector<Token>& pool = closing.empty() || random_() % 2 ? allowed : closing;
      const Token token = pool[random_() % pool.size()];
      if (!matcher.accept(token)) fail(ErrorCode::internal, "a mask allowed a wrong token");
      if (token == end_) return tokenizer_.decode(tokens, {.skip_special_tokens = false});
      tokens.push_back(token);
    }
    return nullptr;
  }

  const Tokenizer tokenizer_;
  const Token end_ = tokenizer_.eos().value();
  const FormatCompiler compiler_{tokenizer_, tokenizer_.size(), {end_}};
  std::vector<std::uint32_t> mask_ = std::vector<std::uint32_t>((tokenizer_.size() + 31) / 32);
  std::vector<double> mask_seconds_;
  std::mt19937 random_{1};
};

}  // namespace
}  // namespace bolide

int main(int /*count*/, char** arguments) {
  using namespace bolide;
  Driver driver(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = driver.answer(parse_json(line, "the request", ErrorCode::internal));
    } catch (const Error& error) {
      reply = {{"error", error.what()}, {"unsupported", error.code() == ErrorCode::unsupported}};
    }
    std::cout << reply.dump(-1, ' ', false, Json::error_handler_t::replace) << std::endl;
  }
}
