#include "weights/hub/remote.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"

namespace bolide::hub {
namespace {

constexpr std::size_t kMaxNameBytes = 96;

// A user's or a repository's name, by the Hub's rules.
bool is_hub_name(std::string_view name) {
  const auto is_word = [](char byte) { return byte == '_' || (byte > 0 && std::isalnum(byte)); };
  return !name.empty() && name.size() <= kMaxNameBytes && is_word(name.front()) && is_word(name.back()) &&
         name.find("--") == name.npos && name.find("..") == name.npos &&
         std::ranges::all_of(name, [&](char byte) { return is_word(byte) || byte == '-' || byte == '.'; });
}

std::string_view first_of(const Reply& reply, std::string_view preferred, std::string_view otherwise) {
  return reply.header(reply.header(preferred).empty() ? otherwise : preferred);
}

}  // namespace

std::optional<std::string> Remote::resolve(const std::string& revision, const std::string& name, bool hurried) {
  const std::optional<Reply> reply = head(revision, name, "x-repo-commit", hurried);
  if (!reply) return std::nullopt;
  if (!is_commit(reply->header("x-repo-commit"))) reject(name, "commit");
  return std::string(reply->header("x-repo-commit"));
}

std::optional<RemoteFile> Remote::describe(const std::string& commit, const std::string& name, bool hurried) {
  const std::optional<Reply> reply = head(commit, name, "x-linked-size", hurried);
  if (!reply) return std::nullopt;
  std::string_view etag = first_of(*reply, "x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.size() > 2 && etag.front() == '"') etag = etag.substr(1, etag.size() - 2);
  if (!is_hub_name(etag)) reject(name, "ETag");
  const std::string_view digits = first_of(*reply, "x-linked-size", "content-length");
  std::int64_t size = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (size < 0) reject(name, "size");
  return RemoteFile{.name = name, .commit = commit, .etag = std::string(etag), .size = size};
}

void Remote::download(const RemoteFile& file, std::int64_t position, const Sink& sink) {
  check(connection_.get(path_of(file.commit, file.name), position, sink), file.commit, file.name);
}

Listing Remote::list(const std::string& revision) {
  constexpr std::size_t kMaxListingBytes = 64 << 20;
  const std::string name = "the list of files";
  std::string body;
  const auto keep = [&](std::int64_t position, std::string_view bytes) {
    body.resize(position);
    if (body.append(bytes).size() > kMaxListingBytes) reject(name, "size");
  };
  check(connection_.get(fmt::format("/api/models/{}/revision/{}", id_, escape_url(revision)), 0, keep), revision, name);
  try {
    const Json json = parse_json(body, fmt::format("{} of {}", name, id_), ErrorCode::io);
    Listing listing{.commit = json.at("sha")};
    if (!is_commit(listing.commit)) reject(name, "commit");
    for (const Json& file : json.at("siblings")) {
      if (!stays_inside(listing.files.emplace_back(file.at("rfilename")))) reject(name, "file name");
    }
    return listing;
  } catch (const Json::exception&) {
    reject(name, "content");
  }
}

std::optional<Reply> Remote::head(const std::string& revision, const std::string& name, std::string_view wanted,
                                  bool hurried) {
  Reply reply = connection_.head(path_of(revision, name), wanted, hurried);
  // Mirrors leave the code out. They are asked by commit once the repository is known to exist.
  const std::string_view code = reply.header("x-error-code");
  if (reply.status == 404 && (code == "EntryNotFound" || (code.empty() && is_commit(revision)))) return std::nullopt;
  check(reply, revision, name);
  return reply;
}

void Remote::reject(const std::string& name, std::string_view lacking) const {
  fail(ErrorCode::io, "the reply for {} of {} has no valid {}: check HF_ENDPOINT and any proxy", name, id_, lacking);
}

std::string Remote::path_of(const std::string& revision, const std::string& name) const {
  return fmt::format("/{}/resolve/{}/{}", id_, escape_url(revision), escape_url(name, "/"));
}

void Remote::check(const Reply& reply, const std::string& revision, const std::string& name) const {
  if (!reply.failure.empty())
    fail(ErrorCode::io, "{} of {} could not be fetched from the Hub: {}", name, id_, reply.failure);
  if (reply.status == 200 || reply.status == 206) return;
  const std::string_view code = reply.header("x-error-code");
  const std::string_view advice =
      has_token_ ? "check that your token (HF_TOKEN, or from `hf auth login`) is valid and may read it"
                 : "set HF_TOKEN to a token that may read it";
  if (code == "GatedRepo") {
    fail(ErrorCode::not_found, "the repository {} is gated: accept its terms on its Hub page, and {}", id_, advice);
  }
  if (code == "RevisionNotFound") fail(ErrorCode::not_found, "the repository {} has no revision '{}'", id_, revision);
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    fail(
        ErrorCode::not_found,
        "the Hub has no repository {} that you may read (HTTP {} for {}): check the spelling, and if it is private, {}",
        id_, reply.status, name, advice);
  }
  fail(ErrorCode::io, "the Hub answered HTTP {} for {} of {}", reply.status, name, id_);
}

bool is_hub_id(std::string_view text) {
  const std::size_t slash = text.find('/');
  return is_hub_name(text.substr(0, slash)) && (slash == text.npos || is_hub_name(text.substr(slash + 1)));
}

bool is_hexadecimal(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool stays_inside(std::string_view path) {
  const std::string enclosed = fmt::format("/{}/", path);
  return enclosed.find("//") == enclosed.npos && enclosed.find("/./") == enclosed.npos &&
         enclosed.find("/../") == enclosed.npos &&
         std::ranges::none_of(path, [](unsigned char byte) { return std::iscntrl(byte); });
}

}  // namespace bolide::hub
