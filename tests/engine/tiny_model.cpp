#include "engine/tiny_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <random>
#include <thread>

#include "text/tokenizer/utf8.h"

namespace bolide {
namespace {

std::string test_device() {
  const char* device = std::getenv("BOLIDE_TEST_DEVICE");
  return device ? device : "cpu";
}

std::string tokenizer_json() {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary += fmt::format(R"("\u{:04x}": {}, )", static_cast<int>(tokenization::kByteAlphabet[byte]), byte);
  }
  for (int word = 0; word < 60; ++word) {
    vocabulary += fmt::format(R"("\u0120{:c}{:c}": {}, )", 'a' + word / 8, 'a' + word % 8, 256 + word);
  }
  const auto added = [](Token id, const char* name) {
    return fmt::format(R"({{"id": {}, "content": "{}", "special": true, "normalized": false,
                           "single_word": false, "lstrip": false, "rstrip": false}})",
                       id, name);
  };
  return R"({"added_tokens": [)" + added(kBos, "<s>") + "," + added(kEos, "</s>") + "," + added(kTurn, "<turn>") + R"(],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
    "post_processor": {"type": "TemplateProcessing", "pair": [],
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [316], "tokens": ["<s>"]}}},
    "model": {"type": "BPE", "merges": [], "vocab": {)" +
         vocabulary + R"("<s>": 316, "</s>": 317, "<turn>": 318}}})";
}

}  // namespace

TinyModel::TinyModel(const std::string& config_fields) {
  std::string name = std::filesystem::temp_directory_path() / "bolide-engine-XXXXXX";
  folder_ = mkdtemp(name.data());
  const std::pair<const char*, const char*> usual[] = {{"architectures", R"(["LlamaForCausalLM"])"},
                                                       {"model_type", R"("llama")"},
                                                       {"dtype", R"("bfloat16")"},
                                                       {"hidden_size", "128"},
                                                       {"intermediate_size", "128"},
                                                       {"num_hidden_layers", "2"},
                                                       {"num_attention_heads", "2"},
                                                       {"num_key_value_heads", "1"},
                                                       {"vocab_size", "320"},
                                                       {"max_position_embeddings", "512"},
                                                       {"initializer_range", "0.1"}};
  std::string fields = config_fields;
  for (const auto& [key, value] : usual) {
    if (config_fields.find(fmt::format("\"{}\"", key)) != std::string::npos) continue;
    fields += fmt::format(R"({}"{}": {})", fields.empty() ? "" : ", ", key, value);
  }
  write("config.json", "{" + fields + "}");
  write("tokenizer.json", tokenizer_json());
  write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})");
  write("chat_template.jinja", "{{ bos_token }}{% for m in messages %}{{ m.content }}<turn>{% endfor %}");
}

TinyModel::~TinyModel() { std::filesystem::remove_all(folder_); }

void TinyModel::write(const std::string& file, const std::string& text) const { std::ofstream(folder_ / file) << text; }

EngineOptions TinyModel::options(EngineOptions options) const {
  options.model = folder_;
  options.device = test_device();
  options.random_weights = true;
  options.threads = 1;
  return options;
}

bool is_bit_exact() { return test_device() == "cpu"; }

std::vector<Token> random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  std::ranges::generate(tokens, [&] { return random() % kBos; });
  return tokens;
}

std::vector<Token> ids_of(const std::vector<ScoredToken>& tokens) {
  std::vector<Token> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &ScoredToken::id);
  return ids;
}

Request seeded(Prompt prompt, int max_tokens, std::uint64_t seed) {
  return {.prompt = std::move(prompt), .max_tokens = max_tokens, .sampling = {.seed = seed}, .ignore_eos = true};
}

bool comes_to_rest(const Engine& engine) {
  for (int attempt = 0; attempt < 60'000; ++attempt) {
    const EngineStats stats = engine.stats();
    if (stats.waiting == 0 && stats.running == 0 && stats.kv_tokens_in_use == 0) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace bolide
