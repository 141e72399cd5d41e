// What the files beside tokenizer.json add to it in transformers: more added tokens, and the names of BOS and EOS.
// Their add_bos_token and add_eos_token count for nothing there when tokenizer.json exists, and so not here either.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace bolide::tokenization {

struct Settings {
  static Settings read(const std::filesystem::path& folder);
  // From the contents of a tokenizer_config.json that has no added_tokens_decoder.
  static Settings parse(std::string_view config_json);

  std::vector<AddedToken> added;  // In order of id. Their flags replace those in tokenizer.json.
  std::vector<AddedToken> named;  // To be added if they are not yet.
  std::string bos;
  std::string eos;
  bool split_special_tokens = false;
};

}  // namespace bolide::tokenization
