#include "text/tokenizer/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"

namespace bolide::tokenization {
namespace {

// In the order in which transformers adds them.
constexpr std::array kStandardNames = {"bos_token", "eos_token", "unk_token", "sep_token",
                                       "pad_token", "cls_token", "mask_token"};

Json read_object_if_present(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return Json::object();
  Json content = read_json(path);
  if (!content.is_object()) {
    fail(ErrorCode::corrupt, "{} should hold an object, but holds {}", path.string(), content.type_name());
  }
  return content;
}

AddedToken token_from_settings(const Json& entry, bool is_named) {
  if (entry.is_string()) return {.content = entry.get<std::string>(), .special = true};
  const bool special = entry.value("special", false);
  return {.content = entry.at("content").get<std::string>(),
          .special = special || is_named,
          .lstrip = entry.value("lstrip", false),
          .rstrip = entry.value("rstrip", false),
          .single_word = entry.value("single_word", false),
          .normalized = entry.value("normalized", !special && !is_named)};
}

std::vector<AddedToken> named_tokens(const Json& config) {
  std::vector<AddedToken> tokens;
  for (const char* name : kStandardNames) {
    if (config.contains(name) && !config[name].is_null()) tokens.push_back(token_from_settings(config[name], true));
  }
  for (const auto& [name, entry] : config.items()) {
    if (name.ends_with("_token") && entry.is_string()) tokens.push_back(token_from_settings(entry, true));
  }
  const char* extras = config.contains("extra_special_tokens") ? "extra_special_tokens" : "additional_special_tokens";
  for (const Json& entry : config.value(extras, Json())) tokens.push_back(token_from_settings(entry, true));
  return tokens;
}

Settings with_names(Settings settings, Json config) {
  settings.named = named_tokens(config);
  if (const Json& bos = config["bos_token"]; !bos.is_null()) settings.bos = token_from_settings(bos, true).content;
  if (const Json& eos = config["eos_token"]; !eos.is_null()) settings.eos = token_from_settings(eos, true).content;
  settings.split_special_tokens = config["split_special_tokens"] == true;
  return settings;
}

Settings parse_settings(const std::filesystem::path& folder) {
  Json config = read_object_if_present(folder / "tokenizer_config.json");
  Settings settings;
  if (config.contains("added_tokens_decoder")) {
    for (const auto& [id, entry] : config["added_tokens_decoder"].items()) {
      AddedToken& token = settings.added.emplace_back(token_from_settings(entry, false));
      if (std::from_chars(id.data(), id.data() + id.size(), token.id).ec != std::errc()) {
        fail(ErrorCode::corrupt, "the keys of added_tokens_decoder in {} should be ids, but one is \"{:.60}\"",
             (folder / "tokenizer_config.json").string(), id);
      }
    }
    std::ranges::sort(settings.added, {}, &AddedToken::id);
  } else {
    config.update(read_object_if_present(folder / "special_tokens_map.json"));
  }
  return with_names(std::move(settings), std::move(config));
}

}  // namespace

Settings Settings::read(const std::filesystem::path& folder) {
  try {
    return parse_settings(folder);
  } catch (const Json::exception& error) {
    fail(ErrorCode::corrupt, "a token in tokenizer_config.json or special_tokens_map.json of {} is malformed: {}",
         folder.string(), error.what());
  }
}

Settings Settings::parse(std::string_view config_json) {
  return with_names({}, parse_json(config_json, "tokenizer_config.json", ErrorCode::corrupt));
}

}  // namespace bolide::tokenization
