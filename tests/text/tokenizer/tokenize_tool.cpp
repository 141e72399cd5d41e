// Lets Python tests and the benchmark drive the tokenizer: one JSON request a line in, one JSON answer a line out.
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/json.h"
#include "text/tokenizer/detokenizer.h"
#include "text/tokenizer/tokenizer.h"

namespace bolide {
namespace {

template <class Work>
double processor_seconds(Work work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json load(std::optional<Tokenizer>& tokenizer, const std::string& folder) {
  tokenizer.reset();
  const double seconds = processor_seconds([&] { tokenizer.emplace(folder); });
  Json added = Json::array();
  for (const AddedToken& token : tokenizer->added_tokens()) added.push_back({token.id, token.content, token.special});
  return {{"seconds", seconds},
          {"size", tokenizer->size()},
          {"eos", or_null(tokenizer->eos())},
          {"max_bytes_per_token", or_null(tokenizer->max_bytes_per_token())},
          {"added", added}};
}

Json encode(const Tokenizer& tokenizer, const Json& request) {
  std::vector<ByteRange> literal;
  for (const Json& range : request.value("literal", Json())) literal.push_back({range[0], range[1]});
  const EncodeOptions options{.add_special_tokens = request.value("special", true), .literal = literal};
  const std::vector<std::string> texts = request["encode"];
  std::vector<std::vector<Token>> ids;
  const double seconds = processor_seconds([&] {
    for (const std::string& text : texts) ids.push_back(tokenizer.encode(text, options));
  });
  return {{"seconds", seconds}, {"ids", ids}};
}

Json decode(const Tokenizer& tokenizer, const Json& request) {
  const DecodeOptions options{.skip_special_tokens = request.value("skip", true)};
  const std::vector<std::vector<Token>> sequences = request["decode"];
  std::vector<std::string> texts;
  const double seconds = processor_seconds([&] {
    for (const std::vector<Token>& tokens : sequences) texts.push_back(tokenizer.decode(tokens, options));
  });
  return {{"seconds", seconds}, {"texts", texts}};
}

// Writing the answer fails if any piece is not UTF-8.
Json stream(const Tokenizer& tokenizer, const Json& request) {
  Detokenizer detokenizer(tokenizer, request["context"].get<std::vector<Token>>());
  std::vector<std::string> pieces;
  for (const Token token : request["stream"]) detokenizer.push(token, pieces.emplace_back());
  detokenizer.finish(pieces.emplace_back());
  return {{"pieces", pieces}};
}

Json answer(std::optional<Tokenizer>& tokenizer, const Json& request) {
  try {
    if (request.contains("load")) return load(tokenizer, request["load"]);
    if (request.contains("encode")) return encode(tokenizer.value(), request);
    if (request.contains("decode")) return decode(tokenizer.value(), request);
    return stream(tokenizer.value(), request);
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace bolide

int main() {
  std::ios::sync_with_stdio(false);
  std::optional<bolide::Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) {
    const bolide::Json request = bolide::parse_json(line, "the request", bolide::ErrorCode::invalid_argument);
    std::cout << bolide::answer(tokenizer, request).dump() << std::endl;
  }
}
