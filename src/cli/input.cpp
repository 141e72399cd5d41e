#include "cli/input.h"

#include <editline/readline.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <memory>

#include "core/error.h"

namespace bolide::cli {
namespace {

constexpr std::size_t kMaxInputBytes = 64 << 20;

// Reads up to `end` or the end of the input. Gives nothing if the input has already ended.
std::optional<std::string> read_until(int end) {
  std::string text;
  int byte = 0;
  while ((byte = getchar_unlocked()) != EOF) {
    if (byte == '\n' && text.ends_with('\r')) text.pop_back();
    if (byte == end) break;
    if (text.size() == kMaxInputBytes) {
      fail(ErrorCode::invalid_argument, "a prompt on standard input may have at most {} bytes", kMaxInputBytes);
    }
    text += static_cast<char>(byte);
  }
  if (byte == EOF && text.empty()) return std::nullopt;
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace

std::string read_input() {
  std::string text = read_until(EOF).value_or("");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

LineReader::LineReader() : interactive_(isatty(STDIN_FILENO)) {
  // libedit drops what the locale cannot encode, and prompts are UTF-8 whatever the locale.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  rl_outstream = stderr;
}

std::optional<std::string> LineReader::next() const {
  if (!interactive_) return read_until('\n');
  const std::unique_ptr<char, void (*)(void*)> line(readline("> "), std::free);
  if (!line) return std::nullopt;
  if (*line != '\0') add_history(line.get());
  return line.get();
}

}  // namespace bolide::cli
