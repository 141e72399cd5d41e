#include "text/tokenizer/added_vocabulary.h"

#include <algorithm>

#include "core/error.h"
#include "text/tokenizer/oniguruma.h"

namespace bolide::tokenization {
namespace {

Segment slice(const Segment& segment, ByteRange range) {
  Segment part{.text = segment.text.substr(range.begin, range.end - range.begin),
               .starts_input = segment.starts_input && range.begin == 0};
  auto literal = std::ranges::upper_bound(segment.literal, range.begin, {}, &ByteRange::end);
  for (; literal != segment.literal.end() && literal->begin < range.end; ++literal) {
    part.literal.push_back(
        {std::max(literal->begin, range.begin) - range.begin, std::min(literal->end, range.end) - range.begin});
  }
  return part;
}

}  // namespace

void AddedTokenList::add(AddedToken token) {
  if (token.content.empty()) return;
  const AddedToken* earlier = find(token.content);
  token.special |= earlier && earlier->special;
  token.id = earlier ? earlier->id : vocabulary_.find(token.content);
  if (token.id == kNoToken) token.id = next_id_;
  next_id_ = std::max(next_id_, token.id + 1);
  tokens_[token.content] = token;
}

const AddedToken* AddedTokenList::find(const std::string& content) const {
  const auto found = tokens_.find(content);
  return found == tokens_.end() ? nullptr : &found->second;
}

std::vector<AddedToken> AddedTokenList::tokens() const {
  std::vector<AddedToken> tokens;
  for (const auto& [content, token] : tokens_) tokens.push_back(token);
  std::ranges::sort(tokens, {}, &AddedToken::id);
  if (const auto twin = std::ranges::adjacent_find(tokens, {}, &AddedToken::id); twin != tokens.end()) {
    fail(ErrorCode::corrupt, "id {} is both \"{:.60}\" and \"{:.60}\"", twin->id, twin[0].content, twin[1].content);
  }
  return tokens;
}

AddedVocabulary::AddedVocabulary(std::vector<AddedToken> tokens, bool finds_special, const Normalizer& normalizer,
                                 Token model_end)
    : tokens_(std::move(tokens)),
      is_control_(std::max(model_end, tokens_.empty() ? 0 : tokens_.back().id + 1)),
      word_character_(fmt::format(R"([{}\p{{Join_Control}}])", kWordClass)) {
  for (const AddedToken& token : tokens_) {
    const auto index = static_cast<std::int32_t>(patterns_.size());
    patterns_.push_back(token.normalized ? normalizer.apply(token.content) : token.content);
    if (finds_special || !token.special) (token.normalized ? normalized_ : raw_).insert(patterns_.back(), index);
    // Some vocabularies add runs of spaces, tabs or newlines, some of them spelled with SentencePiece's marker.
    const bool is_blank = token.content.find_first_not_of(" \t\r\n\u2581") == std::string::npos;
    is_control_[token.id] = token.special || !is_blank;
  }
}

const AddedToken* AddedVocabulary::find(Token id) const {
  const auto found = std::ranges::lower_bound(tokens_, id, {}, &AddedToken::id);
  return found != tokens_.end() && found->id == id ? &*found : nullptr;
}

void AddedVocabulary::split(const Segment& segment, Pass pass, const std::function<void(Segment&)>& on_text,
                            std::vector<Token>& out) const {
  const Trie& trie = pass == Pass::raw ? raw_ : normalized_;
  const std::string_view text = segment.text;
  std::size_t consumed = 0;
  const auto send_text_until = [&](std::size_t end) {
    if (end <= consumed) return;
    Segment part = slice(segment, {consumed, end});
    on_text(part);
  };

  auto literal = segment.literal.begin();
  for (std::size_t position = trie.empty() ? text.size() : 0; position < text.size();) {
    if (!trie.has_key_starting_with(text[position])) {
      ++position;
      continue;
    }
    while (literal != segment.literal.end() && (literal->end <= position || literal->begin == literal->end)) ++literal;
    const std::size_t control_limit = literal == segment.literal.end() ? text.size() : literal->begin;
    const AddedToken* token = nullptr;
    ByteRange match{position, position + 1};
    trie.for_each_prefix(text.substr(position), [&](std::size_t length, std::int32_t index) {
      if (position + length > control_limit && is_control_[tokens_[index].id]) return;
      token = &tokens_[index];
      match.end = position + length;
    });
    position = match.end;
    if (!token || (token->single_word && touches_word(text, match))) continue;

    if (token->lstrip && match.begin > consumed) {
      match.begin = consumed + trailing_white_space(text.substr(consumed, match.begin - consumed));
    }
    if (token->rstrip) match.end = skip_white_space(text, std::max(match.end, consumed));
    send_text_until(match.begin);
    out.push_back(token->id);
    consumed = match.end;
  }
  send_text_until(text.size());
}

bool AddedVocabulary::touches_word(std::string_view text, ByteRange match) const {
  std::string neighbours;
  if (match.begin > 0) append_character(character_before(text, match.begin).code, neighbours);
  if (match.end < text.size()) append_character(character_at(text, match.end).code, neighbours);
  std::vector<ByteRange> found;
  word_character_.find_all(neighbours, found);
  return !found.empty();
}

}  // namespace bolide::tokenization
