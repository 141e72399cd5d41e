#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace bolide::cli {
namespace {

// Spells out the control characters, C1 included, except for line feeds and tabs. Carriage returns are dropped.
std::string defuse(std::string_view text) {
  std::string safe;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    if (byte == 0xC2 && index + 1 < text.size() && (text[index + 1] & 0xE0) == 0x80) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[++index]));
    } else if ((byte >= 0x20 && byte != 0x7F) || byte == '\n' || byte == '\t') {
      safe += text[index];
    } else if (byte != '\r') {
      safe += fmt::format("\\x{:02x}", byte);
    }
  }
  return safe;
}

bool write_now(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

class Bar {
 public:
  // The verb is left out on a terminal, where the bar says as much.
  void show(std::string_view verb, const std::string& subject, std::int64_t percent, std::string_view whole) {
    percent = std::clamp<std::int64_t>(percent, 0, 100);
    const std::int64_t stage = terminal_ ? percent : percent / 10;
    if (subject == subject_ && stage == stage_) return;
    subject_ = subject;
    stage_ = stage;
    const std::string amount = fmt::format("{:3}%{}", percent, whole);
    if (!terminal_) return note(fmt::format("{}{}: {}", verb, subject, amount));
    write_now(stderr, fmt::format("\r{:<34.34} [{:<20}] {}\x1b[K{}", defuse(subject), std::string(percent / 5, '='),
                                  amount, percent == 100 ? "\n" : ""));
  }

 private:
  bool terminal_ = isatty(STDERR_FILENO) == 1;
  std::string subject_;
  std::int64_t stage_ = -1;
};

}  // namespace

void print(std::string_view text) {
  static const bool terminal = isatty(STDOUT_FILENO);
  if (!write_now(stdout, terminal ? defuse(text) : std::string(text))) {
    fail(ErrorCode::io, "cannot write to standard output: {}", std::strerror(errno));
  }
}

void note(std::string_view text) {
  std::string line = defuse(text);
  std::ranges::replace(line, '\n', ' ');
  write_now(stderr, line + '\n');
}

std::string format_bytes(std::int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (value >= 1e9) return fmt::format("{:.2f} GB", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.1f} MB", value / 1e6);
  return fmt::format("{:.1f} kB", value / 1e3);
}

std::function<void(const DownloadProgress&)> download_display() {
  return [bar = Bar()](const DownloadProgress& progress) mutable {
    if (progress.total_bytes <= 0) return;
    bar.show("downloading ", progress.file, 100 * progress.received_bytes / progress.total_bytes,
             " of " + format_bytes(progress.total_bytes));
  };
}

ProgressCallback progress_display(std::string activity) {
  return [bar = Bar(), activity = std::move(activity)](double share) mutable {
    bar.show("", activity, static_cast<std::int64_t>(100 * share), "");
  };
}

}  // namespace bolide::cli
