// One repository on the Hub. Only `list` needs more than the `resolve` route, which every mirror has. What the server
// says is checked before it becomes part of a path.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weights/hub/connection.h"

namespace bolide::hub {

struct RemoteFile {
  std::string name;
  std::string commit;
  // Names the blob: the SHA-256 of a large file, or git's hash of a small one.
  std::string etag;
  std::int64_t size = 0;
};

struct Listing {
  std::string commit;
  std::vector<std::string> files;
};

// For one thread at a time.
class Remote {
 public:
  Remote(const Settings& settings, std::string id, std::stop_token stop = {})
      : id_(std::move(id)), has_token_(!settings.token.empty()), connection_(settings, std::move(stop)) {}

  // These two are empty if the revision exists and lacks the file. `resolve` returns the commit, in one request.
  std::optional<std::string> resolve(const std::string& revision, const std::string& name, bool hurried);
  std::optional<RemoteFile> describe(const std::string& commit, const std::string& name, bool hurried);
  void download(const RemoteFile& file, std::int64_t position, const Sink& sink);
  Listing list(const std::string& revision);

 private:
  std::optional<Reply> head(const std::string& revision, const std::string& name, std::string_view wanted,
                            bool hurried);
  [[noreturn]] void reject(const std::string& name, std::string_view lacking) const;
  std::string path_of(const std::string& revision, const std::string& name) const;
  void check(const Reply& reply, const std::string& revision, const std::string& name) const;

  std::string id_;
  bool has_token_;
  Connection connection_;
};

bool is_hub_id(std::string_view text);
bool is_hexadecimal(std::string_view text, std::size_t length);
inline bool is_commit(std::string_view text) { return is_hexadecimal(text, 40); }
// Whether `path` is relative and stays below the folder that it is joined to.
bool stays_inside(std::string_view path);

}  // namespace bolide::hub
