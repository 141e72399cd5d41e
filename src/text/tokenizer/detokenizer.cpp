#include "text/tokenizer/detokenizer.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer/decoder.h"
#include "text/tokenizer/utf8.h"

namespace bolide {

using tokenization::check_utf8;
using tokenization::Decoder;
using tokenization::kReplacementCharacter;

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const Token> context, const DecodeOptions& options)
    : decoder_(&tokenizer.decoder()),
      skips_special_(options.skip_special_tokens),
      leading_to_strip_(decoder_->strip().leading) {
  std::string discarded;
  for (const Token token : context) {
    push(token, discarded);
    discarded.clear();
  }
  release_run(check_utf8(run_).valid, discarded);
}

void Detokenizer::push(Token token, std::string& out) {
  const Decoder::Piece piece = decoder_->piece(token);
  if (piece.kind == Decoder::Kind::absent || (piece.special && skips_special_)) return;
  if (piece.kind == Decoder::Kind::fallback) return take_fallback(piece.bytes[0], out);
  if (!run_.empty()) end_run(out);
  run_is_broken_ = false;
  if (std::exchange(is_first_, false)) return take_bytes(decoder_->first_bytes(token), out);
  if (piece.kind == Decoder::Kind::text && unfinished_.empty()) return emit(piece.bytes, out);
  take_bytes(piece.bytes, out);
}

void Detokenizer::finish(std::string& out) {
  end_run(out);
  if (!unfinished_.empty()) emit(kReplacementCharacter, out);
  unfinished_.clear();
}

void Detokenizer::take_bytes(std::string_view bytes, std::string& out) {
  std::string_view rest = unfinished_.append(bytes);
  while (true) {
    const auto [valid, broken] = check_utf8(rest);
    emit(rest.substr(0, valid), out);
    rest.remove_prefix(valid + broken);
    if (broken == 0) break;
    emit(kReplacementCharacter, out);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
}

void Detokenizer::take_fallback(char byte, std::string& out) {
  constexpr std::size_t kLongestHeldRun = 32;
  run_ += byte;
  const auto [valid, broken] = check_utf8(run_);
  run_is_broken_ |= broken > 0;
  if (run_is_broken_) return end_run(out);
  if (valid > kLongestHeldRun) release_run(valid, out);
}

void Detokenizer::release_run(std::size_t size, std::string& out) {
  if (size == 0) return;
  std::string text = run_.substr(0, size);
  run_.erase(0, size);
  decoder_->finish_run(text, std::exchange(is_first_, false));
  emit(text, out);
}

void Detokenizer::end_run(std::string& out) {
  if (!run_is_broken_ && check_utf8(run_).valid == run_.size()) return release_run(run_.size(), out);
  for (std::size_t count = run_.size(); count > 0; --count) {
    run_ = kReplacementCharacter;
    release_run(run_.size(), out);
  }
}

void Detokenizer::emit(std::string_view text, std::string& out) {
  const Decoder::Strip& strip = decoder_->strip();
  for (; leading_to_strip_ > 0 && text.starts_with(strip.character); --leading_to_strip_) {
    text.remove_prefix(strip.character.size());
  }
  if (text.empty()) return;
  leading_to_strip_ = 0;

  std::size_t trailing = 0;
  for (; trailing < strip.trailing && text.ends_with(strip.character); ++trailing) {
    text.remove_suffix(strip.character.size());
  }
  const std::size_t still_held = text.empty() ? std::min(trailing_held_, strip.trailing - trailing) : 0;
  for (; trailing_held_ > still_held; --trailing_held_) out += strip.character;
  trailing_held_ += trailing;
  out += text;
}

}  // namespace bolide
