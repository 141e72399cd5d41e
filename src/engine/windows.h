// From a Corpus to the token windows that a model runs on.
#pragma once

#include <optional>
#include <vector>

#include "bolide/corpus.h"
#include "bolide/inspect.h"
#include "text/tokenizer/tokenizer.h"

namespace bolide {

// Fails with invalid_argument for a value that is wrong whatever the model.
void check_corpus(const Corpus& corpus);

// Every window of the text, whatever `max_windows` is. There is at least one, and each has two tokens or more, all
// within the model's vocabulary.
std::vector<std::vector<Token>> cut_windows(const Corpus& corpus, const std::optional<Tokenizer>& tokenizer,
                                            const ModelInfo& model);

}  // namespace bolide
