#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "core/error.h"
#include "text/tokenizer/added_vocabulary.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/detokenizer.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/settings.h"

namespace bolide {
namespace {

using tokenization::AddedVocabulary;
using tokenization::Node;
using tokenization::Segment;
using tokenization::Settings;

constexpr std::string_view kTokenizerFile = "tokenizer.json";

std::vector<AddedToken> collect_added_tokens(const Node& entries, const Settings& settings,
                                             const tokenization::Vocabulary& vocabulary) {
  tokenization::AddedTokenList list(vocabulary);
  if (entries) {
    entries.for_each_item([&](const Node& entry) {
      const bool special = entry["special"].flag_or(false);
      list.add({.content = std::string(entry["content"].string()),
                .special = special,
                .lstrip = entry["lstrip"].flag_or(false),
                .rstrip = entry["rstrip"].flag_or(false),
                .single_word = entry["single_word"].flag_or(false),
                .normalized = entry["normalized"].flag_or(!special)});
    });
  }
  for (const AddedToken& token : settings.added) list.add(token);
  for (const AddedToken& token : settings.named) {
    if (!list.find(token.content)) list.add(token);
  }
  return list.tokens();
}

void check_encoder_input(std::string_view text, std::span<const ByteRange> literal) {
  // Positions within a word, which normalizing may lengthen, are held in 32 bits.
  constexpr std::size_t kMaxTextSize = 128 << 20;
  if (text.size() > kMaxTextSize) {
    fail(ErrorCode::invalid_argument, "the text has {} bytes, but the limit is {}", text.size(), kMaxTextSize);
  }
  if (const std::size_t valid = tokenization::check_utf8(text).valid; valid != text.size()) {
    fail(ErrorCode::invalid_argument, "the text should be UTF-8, but the character at byte {} (0x{:02X}) is not", valid,
         tokenization::byte_of(text[valid]));
  }
  std::size_t position = 0;
  for (const ByteRange range : literal) {
    if (range.begin < position || range.end < range.begin || range.end > text.size()) {
      fail(ErrorCode::invalid_argument, "a literal range should lie within bytes {} to {}, but is {} to {}", position,
           text.size(), range.begin, range.end);
    }
    position = range.end;
  }
}

}  // namespace

struct Tokenizer::Pipeline {
  Pipeline(const Node& root, const Settings& settings)
      : model(tokenization::Model::read(root["model"])),
        normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        added(collect_added_tokens(root["added_tokens"], settings, model->vocabulary()), !settings.split_special_tokens,
              normalizer, model->vocabulary().end()),
        size(static_cast<Token>(added.is_control().size())),
        post_processor(root["post_processor"], size),
        decoder(root["decoder"], model->vocabulary(), added),
        max_bytes_per_token(bound_bytes_per_token()),
        bos(find_added(settings.bos)),
        eos(find_added(settings.eos)) {}

  std::optional<Token> find_added(const std::string& content) const {
    const auto named = std::ranges::find(added.tokens(), content, &AddedToken::content);
    return named == added.tokens().end() ? std::nullopt : std::optional(named->id);
  }

  std::optional<std::size_t> bound_bytes_per_token() const {
    const std::optional<std::size_t> shrinkage = normalizer.max_shrinkage();
    if (!shrinkage || !pre_tokenizer.keeps_all_text() || !model->spells_everything(pre_tokenizer.is_byte_level())) {
      return std::nullopt;
    }
    std::size_t longest = 4;  // An unknown token stands for a character.
    longest = std::max(longest, model->vocabulary().longest());
    for (const AddedToken& token : added.tokens()) {
      if (token.lstrip || token.rstrip) return std::nullopt;
      longest = std::max(longest, added.pattern(token).size());
    }
    return longest * *shrinkage;
  }

  // The model may have control tokens in its own vocabulary, as Unigram models do, and must not reach them either.
  void encode_literal_word(std::string_view word, tokenization::Scratch& scratch, std::vector<Token>& out) const {
    const std::size_t before = out.size();
    model->encode(word, scratch, out);
    if (std::ranges::none_of(std::span(out).subspan(before), [&](Token id) { return added.is_control()[id]; })) return;
    out.resize(before);
    scratch.avoid = &added.is_control();
    model->encode(word, scratch, out);
    scratch.avoid = nullptr;
  }

  std::unique_ptr<const tokenization::Model> model;
  tokenization::Normalizer normalizer;
  tokenization::PreTokenizer pre_tokenizer;
  AddedVocabulary added;
  Token size;
  tokenization::PostProcessor post_processor;
  tokenization::Decoder decoder;
  std::optional<std::size_t> max_bytes_per_token;
  std::optional<Token> bos;
  std::optional<Token> eos;
};

bool Tokenizer::exists_in(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(folder / kTokenizerFile, ignored);
}

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  if (!exists_in(folder)) fail(ErrorCode::not_found, "{} has no {}", folder.string(), kTokenizerFile);
  const Settings settings = Settings::read(folder);
  const std::filesystem::path path = folder / kTokenizerFile;
  try {
    pipeline_ = std::make_unique<const Pipeline>(tokenization::Document(path).root(), settings);
  } catch (const Error& error) {
    fail(error.code(), "cannot use {}: {}", path.string(), error.what());
  }
}

Tokenizer::Tokenizer(std::string_view tokenizer_json, std::string_view config_json, std::string_view source) try
    : pipeline_(std::make_unique<const Pipeline>(tokenization::Document(tokenizer_json).root(),
                                                 Settings::parse(config_json))) {
} catch (const Error& error) {
  fail(error.code(), "cannot use the tokenizer in {}: {}", source, error.what());
}

Tokenizer::~Tokenizer() = default;
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  check_encoder_input(text, options.literal);
  const Pipeline& pipeline = *pipeline_;
  const tokenization::PostProcessor& around = pipeline.post_processor;
  std::vector<Token> out;
  out.reserve(text.size() / 3 + around.before.size() + around.after.size());
  tokenization::Words words;
  tokenization::Scratch scratch;

  const std::function encode_words = [&](Segment& segment) {
    pipeline.pre_tokenizer.split(segment.text, segment.starts_input, words);
    for (const std::string_view word : words.list) {
      if (segment.literal.empty()) {
        pipeline.model->encode(word, scratch, out);
      } else {
        pipeline.encode_literal_word(word, scratch, out);
      }
    }
  };
  const std::function normalize = [&](Segment& segment) {
    pipeline.normalizer.apply(segment);
    pipeline.added.split(segment, AddedVocabulary::Pass::normalized, encode_words, out);
  };

  if (options.add_special_tokens) out.insert(out.end(), around.before.begin(), around.before.end());
  const Segment input{.text = text, .literal = {options.literal.begin(), options.literal.end()}, .starts_input = true};
  pipeline.added.split(input, AddedVocabulary::Pass::raw, normalize, out);
  if (options.add_special_tokens) out.insert(out.end(), around.after.begin(), around.after.end());
  return out;
}

std::string Tokenizer::decode(std::span<const Token> tokens, const DecodeOptions& options) const {
  std::string text;
  Detokenizer detokenizer(*this, {}, options);
  for (const Token token : tokens) detokenizer.push(token, text);
  detokenizer.finish(text);
  return text;
}

std::string_view Tokenizer::token_bytes(Token token) const {
  const tokenization::Decoder::Piece piece = decoder().piece(token);
  return piece.special ? std::string_view(pipeline_->added.find(token)->content) : piece.bytes;
}

bool Tokenizer::is_special(Token token) const { return decoder().piece(token).special; }
Token Tokenizer::size() const { return pipeline_->size; }
std::optional<Token> Tokenizer::bos() const { return pipeline_->bos; }
std::optional<Token> Tokenizer::eos() const { return pipeline_->eos; }
std::span<const AddedToken> Tokenizer::added_tokens() const { return pipeline_->added.tokens(); }
std::optional<std::size_t> Tokenizer::max_bytes_per_token() const { return pipeline_->max_bytes_per_token; }
const tokenization::Decoder& Tokenizer::decoder() const { return pipeline_->decoder; }

}  // namespace bolide
