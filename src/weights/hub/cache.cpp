#include "weights/hub/cache.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <random>
#include <utility>

#include "core/error.h"
#include "core/file.h"
#include "core/log.h"
#include "weights/gguf/gguf.h"
#include "weights/gguf/names.h"

namespace bolide::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kLockPoll{50};
constexpr std::int64_t kRehashBytes = 1 << 20;

// A file that is open for appending. It and its folder are created if need be.
class Writable {
 public:
  explicit Writable(fs::path path) : path_(std::move(path)) {
    fs::create_directories(path_.parent_path());
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    check(descriptor_ >= 0);
  }
  ~Writable() { close(descriptor_); }
  Writable(const Writable&) = delete;
  Writable& operator=(const Writable&) = delete;

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      check(count >= 0 || errno == EINTR);
      if (count > 0) bytes.remove_prefix(count);
    }
  }

  void clear() { check(ftruncate(descriptor_, 0) == 0); }
  void flush() { check(fdatasync(descriptor_) == 0); }

  // The lock lasts until the file is closed.
  bool try_lock() {
    const bool locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    check(locked || errno == EWOULDBLOCK);
    return locked;
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail(ErrorCode::io, "cannot write {}: {}", path_.string(), std::strerror(errno));
  }

  fs::path path_;
  int descriptor_;
};

// The hash that an ETag holds. Some mirrors make ETags of their own, and then only the size can be checked.
class Checksum {
 public:
  explicit Checksum(const RemoteFile& file) : file_(file), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) { restart(); }

  void restart() {
    const bool git = is_hexadecimal(file_.etag, 40);
    if (EVP_DigestInit(context_.get(), git ? EVP_sha1() : EVP_sha256()) != 1)
      fail(ErrorCode::internal, "OpenSSL failed");
    if (git) add(fmt::format("blob {}{}", file_.size, '\0'));
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  bool matches() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal(context_.get(), digest.data(), &size);
    std::string text;
    for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
    return text == file_.etag || !is_hexadecimal(file_.etag, text.size());
  }

 private:
  const RemoteFile& file_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

std::int64_t add_existing_bytes(Checksum& checksum, const fs::path& path) {
  const File existing(path);
  std::string buffer;
  for (std::int64_t offset = 0; offset < existing.size(); offset += kRehashBytes) {
    buffer.resize(std::min(kRehashBytes, existing.size() - offset));
    existing.read(offset, std::as_writable_bytes(std::span(buffer)));
    checksum.add(buffer);
  }
  return existing.size();
}

// The bytes are not verified yet, so keeping them could make a false refusal last.
void discard_if_unsupported(const fs::path& path, const std::string& name) try {
  gguf::check_beginning(path, name);
} catch (const Error&) {
  fs::remove(path);
  throw;
}

// Completes the file at `path`, and says whether it then holds the right bytes.
bool complete(const fs::path& path, const RemoteFile& file, Remote& remote,
              const std::function<void(const DownloadProgress&)>& report) {
  Writable partial(path);
  Checksum checksum(file);
  DownloadProgress progress{file.name, add_existing_bytes(checksum, path), file.size};
  if (progress.received_bytes > file.size) return false;
  report(progress);
  bool needs_check = gguf::is_file(file.name);
  if (progress.received_bytes < file.size) {
    remote.download(file, progress.received_bytes, [&](std::int64_t position, std::string_view bytes) {
      if (position != progress.received_bytes) {
        partial.clear();
        checksum.restart();
      }
      progress.received_bytes = position + std::ssize(bytes);
      if (progress.received_bytes > file.size) {
        fail(ErrorCode::corrupt, "the Hub sent more than the {} bytes that {} should have", file.size, file.name);
      }
      partial.append(bytes);
      checksum.add(bytes);
      if (progress.received_bytes >= gguf::kBeginningBytes && std::exchange(needs_check, false)) {
        discard_if_unsupported(path, file.name);
      }
      report(progress);
    });
  }
  partial.flush();
  return progress.received_bytes == file.size && checksum.matches();
}

void move_into_place(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  fs::rename(from, to);
}

}  // namespace

Cache::Cache(const fs::path& root, std::string id) {
  if (const std::size_t slash = id.find('/'); slash != std::string::npos) id.replace(slash, 1, "--");
  folder_ = root / ("models--" + id);
  locks_ = root / ".locks" / folder_.filename();
}

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path reference = folder_ / "refs" / revision;
  if (!fs::is_regular_file(reference)) return std::nullopt;
  const std::string commit = read_file(reference).substr(0, 40);
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void Cache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path temporary = scratch();
  Writable(temporary).append(commit);
  move_into_place(temporary, folder_ / "refs" / revision);
}

bool Cache::has(const std::string& commit, const std::string& name) const {
  return fs::is_regular_file(snapshot(commit) / name);
}

bool Cache::is_absent(const std::string& commit, const std::string& name) const {
  return fs::exists(folder_ / ".no_exist" / commit / name);
}

void Cache::mark_absent(const std::string& commit, const std::string& name) const {
  const Writable marker(folder_ / ".no_exist" / commit / name);
}

void Cache::store(const RemoteFile& file, Remote& remote, const std::stop_token& stop,
                  const std::function<void(const DownloadProgress&)>& report) const {
  Writable lock(locks_ / (file.etag + ".lock"));
  for (bool first = true; !lock.try_lock(); first = false) {
    if (first) log(LogLevel::info, "waiting for another download of {}", file.name);
    if (!sleep_unless_stopped(kLockPoll, stop)) return;
  }
  const fs::path blob = folder_ / "blobs" / file.etag, partial = blob.string() + ".incomplete";
  // A second try starts afresh, since the bytes that an earlier run left may be the bad ones.
  for (int tries = 0; !fs::exists(blob) || fs::file_size(blob) != static_cast<std::uintmax_t>(file.size); ++tries) {
    if (tries == 2) {
      fail(ErrorCode::corrupt, "{} was downloaded twice, and does not match its size of {} bytes and its checksum {}",
           file.name, file.size, file.etag);
    }
    if (complete(partial, file, remote, report)) {
      fs::rename(partial, blob);
    } else {
      fs::remove(partial);
    }
  }
  const fs::path link = snapshot(file.commit) / file.name, temporary = scratch();
  fs::create_symlink(blob.lexically_relative(link.parent_path()), temporary);
  move_into_place(temporary, link);
}

fs::path Cache::scratch() const {
  std::random_device random;
  return folder_ / "blobs" / fmt::format("{:08x}{:08x}.incomplete", random(), random());
}

}  // namespace bolide::hub
