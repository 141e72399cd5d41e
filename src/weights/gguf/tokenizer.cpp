// GGUF's vocabulary as a tokenizer.json and a tokenizer_config.json. The lists are megabytes long, so they are written
// as text, without a tree in between.
#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <unordered_map>

#include "core/error.h"
#include "weights/gguf/gguf.h"
#include "weights/gguf/names.h"
#include "weights/gguf/parts.h"
#include "weights/gguf/pipelines.h"

namespace bolide::gguf {
namespace {

enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

// A file names one EOS, where generation_config.json had a list. These control tokens end a turn or a text.
constexpr std::string_view kEndingTokens[] = {
    "<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>", "<|im_end|>", "<|endoftext|>",
    "<|end|>",    "<end_of_turn>", "<EOT>",           "</s>",       "<｜end▁of▁sentence｜>"};

// GGUF's names for them, one misspelled, and transformers'.
constexpr std::pair<std::string_view, std::string_view> kNamedTokens[] = {
    {"bos", "bos"}, {"eos", "eos"}, {"unknown", "unk"}, {"seperator", "sep"}, {"padding", "pad"}, {"mask", "mask"}};

void append_string(std::string& json, std::string_view text) {
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; })) {
    json += json_string(text);
  } else {
    json += '"';
    json += text;
    json += '"';
  }
}

// Replaces the comma after the last item, if there is one.
void close_with(std::string& json, char bracket) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

class StoredVocabulary {
 public:
  explicit StoredVocabulary(const Header& header)
      : header_(header),
        metadata_(header.metadata()),
        tokens_(header.strings("tokenizer.ggml.tokens")),
        types_(per_token("tokenizer.ggml.token_type")) {}

  std::vector<int> endings() const {
    std::set<int> ids;
    for (const std::string_view name : {"eos", "eot", "eom"}) {
      if (const auto id = named(name)) ids.insert(*id);
    }
    for (int id = 0; id < size(); ++id) {
      if (is(id, TokenType::control) && std::ranges::count(kEndingTokens, tokens_[id])) ids.insert(id);
    }
    return {ids.begin(), ids.end()};
  }

  std::string tokenizer_json() const {
    if (tokens_.empty()) return "";
    const Pipeline pipeline = pipeline_of(metadata_);
    std::string json =
        fmt::format(R"({{{},"post_processor":{},"added_tokens":[)", pipeline.stages, post_processor(pipeline.adds_bos));
    for (int id = 0; id < size(); ++id) {
      const bool is_special = is(id, TokenType::control) || is(id, TokenType::unknown);
      if (!is_special && !is(id, TokenType::user_defined)) continue;
      json += fmt::format(R"({{"content":{},"special":{},"normalized":false}},)", json_string(tokens_[id]), is_special);
    }
    close_with(json, ']');

    json += fmt::format(R"(,"model":{{"type":"BPE",{},)", pipeline.model_settings);
    if (const auto unknown = named("unknown"); unknown && pipeline.merges_by_score) {
      json += fmt::format(R"("unk_token":{},)", json_string(tokens_[*unknown]));
    }
    json += R"("vocab":{)";
    for (int id = 0; id < size(); ++id) {
      if (is(id, TokenType::unused)) continue;
      append_string(json, tokens_[id]);
      json.append(":").append(std::to_string(id)).append(",");
    }
    close_with(json, '}');

    json += R"(,"merges":[)";
    if (pipeline.merges_by_score) {
      append_scored_merges(json);
    } else {
      append_listed_merges(json);
    }
    close_with(json, ']');
    json += "}}";
    return json;
  }

  std::string config_json() const {
    std::string json = "{";
    for (const auto& [name, translation] : kNamedTokens) {
      if (const auto id = named(name)) json += fmt::format(R"("{}_token":{},)", translation, json_string(tokens_[*id]));
    }
    json += R"("chat_template":{)";
    for (const std::string_view name : {"default", "tool_use"}) {
      const auto text =
          metadata_.text(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template.tool_use");
      if (text) json += fmt::format(R"("{}":{},)", name, json_string(*text));
    }
    close_with(json, '}');
    return json + "}";
  }

 private:
  int size() const { return static_cast<int>(tokens_.size()); }

  bool is(int id, TokenType type) const {
    return types_.empty() ? type == TokenType::normal : types_[id] == static_cast<int>(type);
  }

  // Empty if the file has none.
  std::vector<double> per_token(std::string_view key) const {
    std::vector<double> values = header_.numbers(key);
    const bool has_nan = std::ranges::any_of(values, [](double value) { return std::isnan(value); });
    if (has_nan || (!values.empty() && values.size() != tokens_.size())) {
      metadata_.reject(key, fmt::format("a number for each of the {} tokens", size()));
    }
    return values;
  }

  // Some writers say "none" with an id outside the vocabulary.
  std::optional<int> named(std::string_view name) const {
    const auto id = metadata_.number(fmt::format("tokenizer.ggml.{}_token_id", name), {.min = -1});
    return id && *id >= 0 && *id < size() ? std::optional(static_cast<int>(*id)) : std::nullopt;
  }

  std::string post_processor(bool adds_bos) const {
    std::string items, tokens = "{";
    const auto add = [&](std::string_view name, bool by_default) {
      if (!metadata_.flag(fmt::format("tokenizer.ggml.add_{}_token", name)).value_or(by_default)) return;
      const auto id = named(name);
      if (!id) metadata_.reject(fmt::format("tokenizer.ggml.{}_token_id", name), fmt::format("below {}", size()));
      items += fmt::format(R"({{"SpecialToken":{{"id":"{}"}}}},)", name);
      tokens += fmt::format(R"("{}":{{"ids":[{}]}},)", name, *id);
    };
    add("bos", adds_bos);
    items += R"({"Sequence":{}},)";
    add("eos", false);
    close_with(items, ']');
    close_with(tokens, '}');
    return fmt::format(R"({{"type":"TemplateProcessing","single":[{},"special_tokens":{}}})", items, tokens);
  }

  void append_listed_merges(std::string& json) const {
    constexpr std::string_view kMerges = "tokenizer.ggml.merges";
    if (!metadata_.has(kMerges)) metadata_.reject(kMerges, "a list of strings");
    for (const std::string_view merge : header_.strings(kMerges)) {
      append_string(json, merge);
      json += ',';
    }
  }

  // SentencePiece joins whichever neighbours make the token with the best score. So every way to cut a token into two
  // others is a merge, ranked by that token's score.
  void append_scored_merges(std::string& json) const {
    constexpr std::string_view kScores = "tokenizer.ggml.scores";
    constexpr std::size_t kMaxPieceBytes = 2048;
    const std::vector<double> scores = per_token(kScores);
    if (scores.empty()) metadata_.reject(kScores, "a list of numbers");
    std::unordered_map<std::string_view, int> ids(tokens_.size());
    for (int id = 0; id < size(); ++id) {
      if (is(id, TokenType::normal)) ids[tokens_[id]] = id;
      if (tokens_[id].size() > kMaxPieceBytes) {
        metadata_.reject("tokenizer.ggml.tokens", fmt::format("tokens of at most {} bytes", kMaxPieceBytes));
      }
    }
    std::vector<std::tuple<double, int, int, int>> merges;
    for (const auto& [text, id] : ids) {
      for (std::size_t cut = 1; cut < text.size(); ++cut) {
        const auto left = ids.find(text.substr(0, cut));
        const auto right = left == ids.end() ? left : ids.find(text.substr(cut));
        if (right != ids.end()) merges.emplace_back(-scores[id], id, left->second, right->second);
      }
    }
    std::ranges::sort(merges);
    for (const auto& [score, id, left, right] : merges) {
      json += '[';
      append_string(json, tokens_[left]);
      json += ',';
      append_string(json, tokens_[right]);
      json += "],";
    }
  }

  const Header& header_;
  const Config& metadata_;
  std::vector<std::string_view> tokens_;
  std::vector<double> types_;
};

}  // namespace

std::vector<int> end_of_generation_tokens(const Header& header) { return StoredVocabulary(header).endings(); }

TextFiles read_text_files(const std::filesystem::path& path) {
  const Header header(parts_of(path.string()).front());
  const StoredVocabulary vocabulary(header);
  return {vocabulary.tokenizer_json(), vocabulary.config_json()};
}

}  // namespace bolide::gguf
