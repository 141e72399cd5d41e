#include "text/tokenizer/decoder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "core/error.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/utf8.h"

namespace bolide::tokenization {
namespace {

void rewrite_token(std::string& token, const Rewrite& rewrite) {
  if (token.empty()) return;
  Segment segment{.text = token};
  Rewriter rewriter(segment);
  rewrite(token, rewriter);
  rewriter.finish();
  if (segment.storage) token = *segment.storage;
}

void replace_all(std::string& token, std::string_view from, std::string_view to) {
  if (token.find(from) == token.npos) return;
  rewrite_token(token, [&](std::string_view text, Rewriter& rewriter) {
    for (std::size_t at = text.find(from); at != text.npos; at = text.find(from, at + from.size())) {
      rewriter.replace({at, at + from.size()}, to);
    }
  });
}

void remove_spaces_before_punctuation(std::string& token) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kRules = {{{" .", "."},
                                                                                     {" ?", "?"},
                                                                                     {" !", "!"},
                                                                                     {" ,", ","},
                                                                                     {" ' ", "'"},
                                                                                     {" n't", "n't"},
                                                                                     {" 'm", "'m"},
                                                                                     {" do not", " don't"},
                                                                                     {" 's", "'s"},
                                                                                     {" 've", "'ve"},
                                                                                     {" 're", "'re"}}};
  for (const auto& [from, to] : kRules) replace_all(token, from, to);
}

Decoder::Strip read_strip(const Node& stage) {
  return {std::string(stage["content"].character()), static_cast<std::size_t>(stage["start"].integer()),
          static_cast<std::size_t>(stage["stop"].integer())};
}

void strip_token(std::string& token, const Decoder::Strip& strip) {
  std::string_view rest = token;
  const std::size_t size = strip.character.size();
  for (std::size_t count = 0; count < strip.leading && rest.starts_with(strip.character); ++count) {
    rest.remove_prefix(size);
  }
  for (std::size_t count = 0; count < strip.trailing && rest.ends_with(strip.character); ++count) {
    rest.remove_suffix(size);
  }
  token = std::string(rest);
}

std::optional<char> fallback_byte(std::string_view token) {
  std::uint8_t byte = 0;
  const bool is_byte = token.size() == 6 && token.starts_with("<0x") && token.back() == '>' &&
                       std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

}  // namespace

Decoder::Decoder(const Node& decoder, const Vocabulary& vocabulary, const AddedVocabulary& added)
    : vocabulary_(vocabulary), added_(added), entries_(added.is_control().size()) {
  decoder.for_each_stage("decoders", [&](std::string_view type, const Node& stage) { read_stage(type, stage); });
  if (!decoder) steps_.emplace_back([](std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); });

  std::string token;
  for (Token id = 0; id < vocabulary.end(); ++id) {
    if (vocabulary.contains(id)) set_entry(id, token.assign(vocabulary.text(id)), false);
  }
  for (const AddedToken& entry : added.tokens()) set_entry(entry.id, token.assign(added.pattern(entry)), entry.special);
}

void Decoder::read_stage(std::string_view type, const Node& stage) {
  std::vector<Step>& steps = has_fallback_ ? steps_after_fallback_ : steps_;
  if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Strip" && is_fused_ && strip_.character.empty()) {
    strip_ = read_strip(stage);
  } else if (is_fused_) {
    fail(ErrorCode::unsupported, "the decoder \"{:.60}\" is not supported after tokens have been fused", type);
  } else if (has_fallback_ && (type == "ByteFallback" || type == "ByteLevel")) {
    fail(ErrorCode::unsupported, "the decoder \"{}\" is not supported after ByteFallback", type);
  } else if (type == "ByteFallback") {
    has_fallback_ = true;
  } else if (type == "ByteLevel") {
    steps.emplace_back([](std::string& token, bool) { read_byte_alphabet(token); });
    is_fused_ = true;
  } else if (type == "Strip") {
    steps.emplace_back([strip = read_strip(stage)](std::string& token, bool) { strip_token(token, strip); });
  } else if (type == "Replace") {
    steps.emplace_back([rewrite = read_replace(stage)](std::string& token, bool) { rewrite_token(token, rewrite); });
  } else if (type == "Metaspace") {
    steps.emplace_back([settings = Metaspace(stage)](std::string& token, bool is_first) {
      replace_all(token, settings.marker, is_first && settings.prepend != Metaspace::Prepend::never ? "" : " ");
    });
  } else if (type == "WordPiece") {
    steps.emplace_back([prefix = std::string(stage["prefix"].string())](std::string& token, bool is_first) {
      if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    });
    if (stage["cleanup"].flag_or(true)) {
      steps.emplace_back([](std::string& token, bool) { remove_spaces_before_punctuation(token); });
    }
  } else if (type == "BPEDecoder") {
    const std::string suffix(stage["suffix"].string());
    if (suffix.empty()) stage["suffix"].refuse("at least one character");
    steps.emplace_back([suffix](std::string& token, bool) { replace_all(token, suffix, " "); });
    is_fused_ = true;
    strip_ = {.character = " ", .trailing = 1};
  } else {
    fail(ErrorCode::unsupported, "the decoder \"{:.60}\" is not supported", type);
  }
}

Decoder::Kind Decoder::decode_alone(std::string& token, bool is_first) const {
  apply_steps(steps_, token, is_first);
  if (const std::optional<char> byte = has_fallback_ ? fallback_byte(token) : std::nullopt) {
    token.assign(1, *byte);
    return Kind::fallback;
  }
  finish_run(token, is_first);
  return check_utf8(token).valid == token.size() ? Kind::text : Kind::fragment;
}

void Decoder::apply_steps(const std::vector<Step>& steps, std::string& token, bool is_first) {
  const std::size_t original_size = token.size();
  for (const Step& step : steps) {
    step(token, is_first);
    check_growth(original_size, token.size());
  }
}

void Decoder::set_entry(Token id, std::string& token, bool special) {
  const Kind kind = decode_alone(token, false);
  entries_[id] = {bytes_.size(), static_cast<std::uint32_t>(token.size()), kind, special};
  bytes_ += token;
}

std::string Decoder::first_bytes(Token id) const {
  const AddedToken* added = added_.find(id);
  std::string token(added ? std::string_view(added_.pattern(*added)) : vocabulary_.text(id));
  decode_alone(token, true);
  return token;
}

void Decoder::finish_run(std::string& text, bool is_first) const { apply_steps(steps_after_fallback_, text, is_first); }

}  // namespace bolide::tokenization
