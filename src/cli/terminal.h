// Writing to the standard streams. Text from a model, a checkpoint or a server never reaches a terminal as commands.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "bolide/corpus.h"
#include "bolide/options.h"

namespace bolide::cli {

// Writes to standard output at once, or fails. A pipe or a file gets the exact bytes.
void print(std::string_view text);
// Writes one line to standard error.
void note(std::string_view text);

// As in "1.5 GB".
std::string format_bytes(std::int64_t bytes);

// Shows downloads on standard error: as a bar on a terminal, and as a line for every tenth otherwise.
std::function<void(const DownloadProgress&)> download_display();
// The same for other long work.
ProgressCallback progress_display(std::string activity);

}  // namespace bolide::cli
