// Replies through an Engine, whose model writes at random.
#include <gtest/gtest.h>

#include "engine/tiny_model.h"

namespace bolide {
namespace {

constexpr const char* kOpensReasoning = "{% for m in messages %}{{ m.content }}<turn>{% endfor %}<think>";

std::string text_of(const Output& output, ReplyEvent::Kind kind) {
  std::string text;
  for (const ReplyEvent& event : output.events) text += event.kind == kind ? event.text : "";
  return text;
}

Request chat_request(bool is_parsed) {
  Request request = seeded(Chat{.messages = {{.role = "user", .content = "Hi"}}}, 40);
  if (is_parsed) request.reply.emplace();
  return request;
}

TEST(EngineReply, PlainAnswersAreContent) {
  const TinyModel model;
  Engine engine(model.options());
  const Output raw = engine.generate(chat_request(false)), parsed = engine.generate(chat_request(true));
  EXPECT_TRUE(raw.events.empty());
  EXPECT_FALSE(parsed.text.empty());
  EXPECT_EQ(text_of(parsed, ReplyEvent::Kind::content), parsed.text);
  if (is_bit_exact()) {
    EXPECT_EQ(parsed.text, raw.text);
  }
}

TEST(EngineReply, ReasoningThatThePromptOpensIsNotContent) {
  const TinyModel model;
  model.write("chat_template.jinja", kOpensReasoning);
  Engine engine(model.options());
  Request request = chat_request(true);
  request.stop = {" "};
  const Output output = engine.generate(request);
  EXPECT_EQ(output.text, "");
  EXPECT_NE(text_of(output, ReplyEvent::Kind::reasoning).find(' '), std::string::npos);
  EXPECT_EQ(output.finish, FinishReason::length);
  EXPECT_GT(output.usage.reasoning_tokens, 30);
}

TEST(EngineReply, ARequiredCallIsMadeAndEndsTheReply) {
  const TinyModel model;
  Engine engine(model.options());
  Request request = chat_request(true);
  std::get<Chat>(request.prompt).tools_json =
      R"([{"name": "wait"}, {"name": "f", "parameters": {"properties": {"a": {"const": 7}}, "required": ["a"],)"
      R"("additionalProperties": false}}])";
  request.reply = {.tool_choice = ToolChoice::required, .tool_name = "f"};
  request.max_tokens.reset();
  request.ignore_eos = false;
  const Output output = engine.generate(request);
  std::string arguments = text_of(output, ReplyEvent::Kind::arguments);
  std::erase_if(arguments, [](char byte) { return byte <= ' '; });
  EXPECT_EQ(text_of(output, ReplyEvent::Kind::call), "f");
  EXPECT_EQ(arguments, R"({"a":7})");
  EXPECT_EQ(output.text, "");
  EXPECT_EQ(output.finish, FinishReason::end_of_sequence);
  EXPECT_TRUE(comes_to_rest(engine));
}

TEST(EngineReply, NeedsAChat) {
  const TinyModel model;
  Engine engine(model.options());
  EXPECT_THROW(engine.generate({.prompt = "Hi", .reply = ReplyOptions{}}), Error);
}

}  // namespace
}  // namespace bolide
