// Parses replies for the Python tests. Each line of input holds a model's folder, a chat, options and a reply, in which
// «» enclose text that is not to become control tokens. The output holds the prompt, in the same notation, and the
// events, token by token. Other ways of cutting the reply must give the same events, or the output is an error.
// Given a `seed`, the reply is a random one that the grammar allows.
#include <ctime>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <ranges>

#include "core/error.h"
#include "text/grammar/matcher.h"
#include "text/reply/constraint.h"
#include "text/reply/reply_format.h"
#include "text/reply/reply_stream.h"
#include "text/tokenizer/utf8.h"

namespace {

using namespace bolide;
using nlohmann::json;
using Events = std::vector<ReplyEvent>;

constexpr std::string_view kOpen = "«", kClose = "»";

struct Model {
  explicit Model(const std::string& folder)
      : tokenizer(folder), chat_template(*ChatTemplate::load(folder)), format(chat_template, tokenizer) {}

  Tokenizer tokenizer;
  ChatTemplate chat_template;
  ReplyFormat format;
  Token end = *tokenizer.eos();
  FormatCompiler compiler{tokenizer, tokenizer.size(), {end}};
};

std::string with_notation(PromptText prompt) {
  for (const ByteRange& range : std::views::reverse(prompt.literal)) {
    prompt.text.insert(range.end, kClose).insert(range.begin, kOpen);
  }
  return prompt.text;
}

std::vector<Token> tokenize(const Tokenizer& tokenizer, std::string text) {
  std::vector<ByteRange> literal;
  for (std::size_t begin = 0; (begin = text.find(kOpen, begin)) != std::string::npos;) {
    literal.push_back({begin, text.erase(begin, kOpen.size()).find(kClose, begin)});
    text.erase(literal.back().end, kClose.size());
  }
  return tokenizer.encode(text, {.add_special_tokens = false, .literal = literal});
}

// The characters and control tokens of a reply, for a vocabulary of bytes.
std::vector<std::string> units_of(const Tokenizer& tokenizer, const reply::Plan& plan, std::span<const Token> tokens) {
  std::vector<std::string> units;
  for (const Token token : tokens) {
    const std::string bytes = tokenizer.decode({&token, 1}).empty() ? "" : std::string(tokenizer.token_bytes(token));
    const auto marker = std::ranges::find(plan.markers, token, &reply::MarkerToken::id);
    if (marker != plan.markers.end()) {
      units.push_back(marker->is_marked ? reply::mark(marker->name) : marker->name);
    } else if (!bytes.empty() && tokenization::is_continuation(bytes[0])) {
      units.back() += bytes;
    } else {
      units.push_back(bytes);
    }
  }
  return units;
}

Events without_ids(Events events) {
  for (ReplyEvent& event : events) event.id.clear();
  return events;
}

json to_json(const Events& events) {
  constexpr const char* kKinds[] = {"content", "reasoning", "call", "arguments", "call_end"};
  json list = json::array();
  for (const ReplyEvent& event : events) {
    list.push_back({kKinds[static_cast<int>(event.kind)], event.text, event.id, event.incomplete});
  }
  return list;
}

void check_other_cuts(const reply::Plan& plan, const std::vector<std::string>& units, const json& request,
                      const Events& expected) {
  const auto check = [&](const auto& cuts_before) {
    StopMatcher stops(request["stop"]);
    reply::EventWriter writer(plan, stops);
    const auto parser = reply::make_parser(plan, writer);
    std::string piece;
    for (std::size_t index = 0; index < units.size(); ++index) {
      if (cuts_before(index)) parser->push(std::exchange(piece, {}));
      piece += units[index];
    }
    parser->push(piece);
    parser->finish(request["was_cut"]);
    Events events;
    writer.move_events_to(events);
    if (without_ids(events) != expected) fail(ErrorCode::internal, "another cut gives {}", to_json(events).dump());
  };
  const std::size_t single_cuts = request["every_cut"] ? units.size() : 1;
  for (std::size_t cut = 0; cut < single_cuts; ++cut) check([&](std::size_t index) { return index == cut; });
  std::mt19937 random(units.size());
  for (const unsigned length : {3, 9}) check([&](std::size_t) { return random() % length == 0; });
}

bool accepts(Matcher& matcher, std::span<const Token> tokens) {
  return std::ranges::all_of(tokens, [&](Token token) { return matcher.accept(token); });
}

// Takes tokens that the masks allow, and often one of the `hints`, so that it comes to an end.
std::vector<Token> walk(const Model& model, const Matcher& start, const json& request) {
  std::mt19937 random(request["seed"].get<unsigned>());
  Matcher matcher(start);
  std::vector<Token> tokens;
  std::vector<std::uint32_t> mask((model.tokenizer.size() + 31) / 32);
  while (true) {
    matcher.fill(mask);
    std::vector<Token> allowed;
    for (Token token = 0; token < model.tokenizer.size(); ++token) {
      const std::string_view bytes = model.tokenizer.token_bytes(token);
      if (mask[token / 32] >> token % 32 & 1 && tokenization::check_utf8(bytes).valid == bytes.size())
        allowed.push_back(token);
    }
    if (allowed.empty() || tokens.size() > 3000)
      fail(ErrorCode::internal, "no way on: {}",
           model.tokenizer.decode(tokens, {.skip_special_tokens = false}).substr(0, 500));
    if (std::ranges::count(allowed, model.end) > 0 && random() % 2 == 0) return tokens;
    std::vector<Token> next = tokenize(model.tokenizer, request["hints"][random() % request["hints"].size()]);
    const auto fits = [&] {
      Matcher trial(matcher);
      return accepts(trial, next);
    };
    if (random() % 3 == 0 || std::ranges::count(allowed, next[0]) == 0 || (next.size() > 1 && !fits())) {
      next = {allowed[random() % allowed.size()]};
    }
    if (next[0] == model.end) return tokens;
    if (!accepts(matcher, next)) fail(ErrorCode::internal, "a mask allowed a wrong token");
    tokens.insert(tokens.end(), next.begin(), next.end());
  }
}

json answer(const Model& model, const json& request) {
  Chat chat{.tools_json = request["tools_json"],
            .variables_json = request["variables_json"],
            .add_generation_prompt = request["add_generation_prompt"],
            .continue_final_message = request["continue_final_message"]};
  for (const json& message : request["messages"]) chat.messages.push_back({message[0], message[1], message[2]});
  const auto plan = std::make_shared<reply::Plan>(model.format.prepare(chat, {.tool_choice = request["tool_choice"],
                                                                              .tool_name = request["tool_name"],
                                                                              .parallel_calls = request["parallel"]}));
  const PromptText prompt = model.chat_template.render(chat);
  model.format.read_prompt(prompt.text, *plan);

  std::optional<OutputFormat> format;
  if (request.contains("regex")) format = {.kind = OutputFormat::Kind::regex, .source = request["regex"]};
  reply::constrain(*plan, format);

  std::vector<Token> tokens = tokenize(model.tokenizer, request["reply"]);
  json is_allowed;
  if (format && request["checks_grammar"]) {
    Matcher matcher(model.compiler.compile(*format));
    if (request.contains("seed")) tokens = walk(model, matcher, request);
    is_allowed = accepts(matcher, tokens) && matcher.accept(model.end);
  }
  StopMatcher stops(request["stop"]);
  ReplyStream stream(model.tokenizer, plan, stops, {});
  Events events;
  std::size_t used = 0;
  const std::clock_t start = std::clock();
  while (used < tokens.size() && !stream.push(tokens[used++], events)) continue;
  const json before_end = to_json(events);
  stream.finish(request["was_cut"], events);
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  check_other_cuts(*plan, units_of(model.tokenizer, *plan, tokens), request, without_ids(events));
  return {{"format", model.format.name()},
          {"prompt", with_notation(prompt)},
          {"events", to_json(events)},
          {"before_end", before_end},
          {"is_allowed", is_allowed},
          {"reply", model.tokenizer.decode(tokens, {.skip_special_tokens = false})},
          {"unused_tokens", tokens.size() - used},
          {"reasoning_tokens", stream.reasoning_tokens()},
          {"seconds", seconds}};
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  std::map<std::string, Model> models;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    const std::string folder = request["folder"];
    try {
      std::cout << answer(models.try_emplace(folder, folder).first->second, request) << std::endl;
    } catch (const Error& error) {
      std::cout << json{{"error", error.what()}} << std::endl;
    }
  }
}
