#include "cli/input.h"

#include <editline/readline.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/error.h"

namespace bolide::cli {
namespace {

constexpr std::size_t kMaxInputBytes = 64 << 20;

// Reads up to `end` or the end of the input. Gives nothing if the input has already ended.
std::optional<std::string> read_until(int end, std::FILE* file = stdin,
                                      std::string_view name = "a prompt on standard input") {
  std::string text;
  int byte = 0;
  while ((byte = getc_unlocked(file)) != EOF) {
    if (byte == '\n' && text.ends_with('\r')) text.pop_back();
    if (byte == end) break;
    if (text.size() == kMaxInputBytes) {
      fail(ErrorCode::invalid_argument, "{} may have at most {} bytes", name, kMaxInputBytes);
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

std::string read_text_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::optional<std::string> text = file ? read_until(EOF, file.get(), path) : std::nullopt;
  if (!file || std::ferror(file.get())) fail(ErrorCode::io, "cannot read {}: {}", path, std::strerror(errno));
  return std::move(text).value_or("");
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
