#include "text/tokenizer/tokenizer.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "bolide/error.h"
#include "text/tokenizer/detokenizer.h"

namespace bolide {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Ids below 256 are bytes.
enum : Token { kBos = 256, kMarker, kA, kB, kAb, kMarkerAb, kThink, kNewlines };

Tokenizer make_tokenizer() {
  const auto folder = std::filesystem::path(testing::TempDir()) / fmt::format("bolide_tokenizer_{}", getpid());
  std::filesystem::create_directory(folder);
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += fmt::format(R"("<0x{0:02X}>": {0},)", byte);
  std::ofstream(folder / "tokenizer.json")
      << R"({
    "added_tokens": [{"content": "<s>", "special": true}, {"content": "</think>"}, {"content": "\n\n"}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
      {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true, "merges": ["a b", "▁ ab"], "vocab": {)"
      << bytes << R"("<s>": 256, "▁": 257, "a": 258, "b": 259, "ab": 260, "▁ab": 261}}})";
  Tokenizer tokenizer(folder);
  std::filesystem::remove_all(folder);
  return tokenizer;
}

std::vector<std::string> stream(const Tokenizer& tokenizer, const std::vector<Token>& context,
                                const std::vector<Token>& tokens) {
  Detokenizer detokenizer(tokenizer, context);
  std::vector<std::string> pieces;
  for (const Token token : tokens) detokenizer.push(token, pieces.emplace_back());
  detokenizer.finish(pieces.emplace_back());
  return pieces;
}

TEST(Tokenizer, NamesTheBytesOfEachToken) {
  const Tokenizer tokenizer = make_tokenizer();
  EXPECT_EQ(tokenizer.token_bytes(kMarkerAb), " ab");
  EXPECT_EQ(tokenizer.token_bytes(0xE9), "\xE9");
  EXPECT_EQ(tokenizer.token_bytes(kBos), "<s>");
  EXPECT_EQ(tokenizer.token_bytes(tokenizer.size()), "");
  EXPECT_EQ(tokenizer.token_bytes(-1), "");
}

TEST(Tokenizer, RefusesInvalidInput) {
  const Tokenizer tokenizer = make_tokenizer();
  for (const char* text : {"ab\xFF", "ab\xE9\xAC", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80"}) {
    EXPECT_THAT([&] { tokenizer.encode(text); }, ThrowsMessage<Error>(HasSubstr("UTF-8, but the character at byte 2")));
  }
  const std::vector<ByteRange> beyond = {{1, 3}};
  EXPECT_THAT([&] { tokenizer.encode("ab", {.literal = beyond}); }, ThrowsMessage<Error>(HasSubstr("is 1 to 3")));
  EXPECT_THAT([] { Tokenizer("absent"); }, ThrowsMessage<Error>(HasSubstr("absent has no tokenizer.json")));
}

TEST(Tokenizer, RecognisesNoControlTokenThatOverlapsLiteralText) {
  const Tokenizer tokenizer = make_tokenizer();
  const auto encode = [&](std::string_view text, std::vector<ByteRange> literal) {
    return tokenizer.encode(text, {.literal = literal});
  };
  EXPECT_THAT(encode("<s><s><s>", {{3, 6}}), ElementsAre(kBos, '<', 's', '>', kBos));
  EXPECT_THAT(encode("<s><s>", {{5, 6}}), ElementsAre(kBos, '<', 's', '>'));
  EXPECT_THAT(encode("<s><s>", {{4, 4}}), ElementsAre(kBos, kBos));
  EXPECT_THAT(encode("</think></think>", {{0, 1}}), testing::Contains(kThink).Times(1));
  EXPECT_THAT(encode("ab\n\nab", {{1, 5}}), ElementsAre(kMarkerAb, kNewlines, kAb));
}

TEST(Tokenizer, ServesManyThreads) {
  const Tokenizer tokenizer = make_tokenizer();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int round = 0; round < 500; ++round) {
        EXPECT_THAT(tokenizer.encode("ab ba<s>ab"), ElementsAre(kMarkerAb, kMarker, kB, kA, kBos, kAb));
      }
    });
  }
}

TEST(Detokenizer, KeepsTheSpaceAfterAPromptButNotAtTheStart) {
  const Tokenizer tokenizer = make_tokenizer();
  EXPECT_THAT(stream(tokenizer, {kBos, kA}, {kMarkerAb, kMarkerAb}), ElementsAre(" ab", " ab", ""));
  EXPECT_THAT(stream(tokenizer, {kBos}, {kMarkerAb, kMarkerAb}), ElementsAre("ab", " ab", ""));
  EXPECT_THAT(stream(tokenizer, {kA, '\n'}, {kMarkerAb}), ElementsAre(" ab", ""));
}

TEST(Detokenizer, HoldsUnfinishedCharacters) {
  const Tokenizer tokenizer = make_tokenizer();
  EXPECT_THAT(stream(tokenizer, {}, {0xE9, 0xAC, 0xB1, kMarker, 0xF0, 0x9F, 0xA6, 0xA9}),
              ElementsAre("", "", "", "鬱 ", "", "", "", "", "🦩"));
  EXPECT_THAT(stream(tokenizer, {0xE9}, {0xAC, 0xB1}), ElementsAre("", "", "鬱"));
  EXPECT_THAT(stream(tokenizer, {}, {0xF0, 0x9F}), ElementsAre("", "", "\uFFFD\uFFFD"));
}

TEST(Detokenizer, DoesNotStallOnAnEndlessRunOfBytes) {
  const std::vector<std::string> pieces = stream(make_tokenizer(), {}, std::vector<Token>(1000, '\n'));
  EXPECT_THAT(pieces, testing::Each(testing::SizeIs(testing::Lt(40))));
}

}  // namespace
}  // namespace bolide
