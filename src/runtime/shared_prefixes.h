// Finding the decoding sequences of a step whose page tables begin alike, so that a kernel can read those pages once.
#pragma once

#include "ops/step.h"

namespace bolide {

// Sets Span::shared in a written step, whose tables have all their pages, and returns whether any span shares. A span
// joins at most one group, so where prefixes nest, the level that saves the most reading is taken. Little to save
// counts as nothing.
bool mark_shared_prefixes(Step& step, int page_size);

}  // namespace bolide
