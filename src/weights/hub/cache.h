// One repository's part of the cache, laid out as huggingface_hub does:
//
//   models--OWNER--NAME/blobs/ETAG             a file's contents; ETAG.incomplete while it downloads
//                       snapshots/COMMIT/FILE  a relative link to the blob
//                       .no_exist/COMMIT/FILE  an empty file: that commit has no such file
//                       refs/REVISION          the commit
//   .locks/models--OWNER--NAME/ETAG.lock       held with flock while the blob downloads
//
// Everything appears by renaming, so a process may be killed at any moment, and readers need no lock.
#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>

#include "bolide/options.h"
#include "weights/hub/remote.h"

namespace bolide::hub {

class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string id);

  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  bool has(const std::string& commit, const std::string& name) const;
  bool is_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // Puts `file` in its snapshot, downloading and verifying whatever part of its blob is not here yet.
  void store(const RemoteFile& file, Remote& remote, const std::stop_token& stop,
             const std::function<void(const DownloadProgress&)>& report) const;

 private:
  // A name that no other thread or process uses, on the same file system.
  std::filesystem::path scratch() const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace bolide::hub
