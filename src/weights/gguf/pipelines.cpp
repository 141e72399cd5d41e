#include "weights/gguf/pipelines.h"

#include "core/error.h"
#include "weights/gguf/header.h"

namespace bolide::gguf {
namespace {

constexpr std::string_view kLlama3Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Split =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenSplit =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct ByteLevelFamily {
  std::string_view names;  // Values of tokenizer.ggml.pre, separated by ", ".
  std::string_view split;
  bool splits_as_gpt2 = false;  // After `split`, if there is one.
  bool composes = false;        // Normalizes to NFC.
  bool ignores_merges = false;
  bool adds_bos = false;
};

constexpr ByteLevelFamily kByteLevelFamilies[] = {
    {.names = "gpt-2, phi-2", .splits_as_gpt2 = true},
    {.names = "smollm, starcoder, refact", .split = R"(\p{N})", .splits_as_gpt2 = true},
    {.names = "llama-bpe, llama3, llama-v3", .split = kLlama3Split, .ignores_merges = true, .adds_bos = true},
    {.names = "smaug-bpe, dbrx", .split = kLlama3Split},
    {.names = "qwen2, deepseek-r1-qwen", .split = kQwen2Split, .composes = true},
    {.names = "tekken", .split = kTekkenSplit, .ignores_merges = true, .adds_bos = true},
};

Pipeline byte_level_pipeline(const ByteLevelFamily& family) {
  std::string splits;
  if (!family.split.empty()) {
    splits = fmt::format(R"({{"type":"Split","pattern":{{"Regex":{}}}}},)", json_string(family.split));
  }
  splits += fmt::format(R"({{"type":"ByteLevel","add_prefix_space":false,"use_regex":{}}})", family.splits_as_gpt2);
  return {.stages = fmt::format(R"("normalizer":{},"pre_tokenizer":{{"type":"Sequence","pretokenizers":[{}]}},)"
                                R"("decoder":{{"type":"ByteLevel"}})",
                                family.composes ? R"({"type":"NFC"})" : "null", splits),
          .model_settings = fmt::format(R"("ignore_merges":{})", family.ignores_merges),
          .adds_bos = family.adds_bos};
}

Pipeline sentence_piece_pipeline(bool prepends_space) {
  return {.stages = fmt::format(R"("normalizer":{{"type":"Sequence","normalizers":[{})"
                                R"({{"type":"Replace","pattern":{{"String":" "}},"content":"▁"}}]}},)"
                                R"("decoder":{{"type":"Sequence","decoders":[)"
                                R"({{"type":"Replace","pattern":{{"String":"▁"}},"content":" "}},)"
                                R"({{"type":"ByteFallback"}},{{"type":"Fuse"}}{}]}})",
                                prepends_space ? R"({"type":"Prepend","prepend":"▁"},)" : "",
                                prepends_space ? R"(,{"type":"Strip","content":" ","start":1,"stop":0})" : ""),
          .model_settings = R"("byte_fallback":true,"fuse_unk":true)",
          .merges_by_score = true,
          .adds_bos = true};
}

}  // namespace

Pipeline pipeline_of(const Config& metadata) {
  constexpr std::string_view kModel = "tokenizer.ggml.model", kPre = "tokenizer.ggml.pre";
  const std::string model = metadata.text(kModel).value_or("missing");
  if (model == "llama") return sentence_piece_pipeline(metadata.flag("tokenizer.ggml.add_space_prefix").value_or(true));
  if (model != "gpt2") {
    fail(ErrorCode::unsupported, "{} is {:.100}; the supported tokenizers are gpt2 and llama",
         metadata.describe(kModel), model);
  }
  const std::string name = metadata.text(kPre).value_or("missing");
  std::string supported;
  for (const ByteLevelFamily& family : kByteLevelFamilies) {
    if (fmt::format(", {},", family.names).find(", " + name + ",") != std::string::npos) {
      return byte_level_pipeline(family);
    }
    supported.append(supported.empty() ? "" : ", ").append(family.names);
  }
  fail(ErrorCode::unsupported, "{} is {:.100}; the supported pre-tokenizers are {}", metadata.describe(kPre), name,
       supported);
}

}  // namespace bolide::gguf
