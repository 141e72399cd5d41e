// A GGUF file only names the steps around its vocabulary. This spells them as the models' own tokenizer.json files do.
#pragma once

#include <string>

#include "weights/config.h"

namespace bolide::gguf {

struct Pipeline {
  // Members of JSON objects: the normalizer, the pre-tokenizer and the decoder; and the BPE model's flags.
  std::string stages;
  std::string model_settings;
  bool merges_by_score = false;
  bool adds_bos = false;  // Unless the file says otherwise.
};

Pipeline pipeline_of(const Config& metadata);

}  // namespace bolide::gguf
