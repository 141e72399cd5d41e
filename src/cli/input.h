// Reading standard input and text files. A byte order mark and carriage returns before line feeds are dropped.
#pragma once

#include <optional>
#include <string>

namespace bolide::cli {

// All of standard input, without its last line feed.
std::string read_input();

// The file may be a pipe.
std::string read_text_file(const std::string& path);

// Standard input by lines, with a prompt, editing and history on a terminal. Make it before any thread starts.
class LineReader {
 public:
  LineReader();

  bool interactive() const { return interactive_; }
  // Nothing at the end of the input.
  std::optional<std::string> next() const;

 private:
  bool interactive_;
};

}  // namespace bolide::cli
