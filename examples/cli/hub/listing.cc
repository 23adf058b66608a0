#include "listing.h"

#include <fmt/core.h>

#include <set>

#include "../ascii.h"
#include "../command.h"
#include "../io.h"
#include "../json.h"

namespace kimi::cli::hub {
namespace {

constexpr std::size_t kMostPageBytes = std::size_t{16} << 20;
constexpr std::size_t kMostPages = 1000;
constexpr std::size_t kMostFiles = 100'000;
constexpr std::uint64_t kLargestFile = std::uint64_t{1} << 47;  // So many of these cannot overflow.

struct Page {
  std::string text;
  std::string next;  // Empty on the last.
};

// Of a header such as `<URL>; rel="prev", <URL>; rel="next"`.
std::string NextLink(const std::string& links) {
  for (std::size_t open = links.find('<'); open != links.npos;) {
    const std::size_t close = links.find('>', open);
    if (close == links.npos) break;
    const std::size_t following = links.find('<', close);
    std::string parameters = LowerCase(links.substr(close, following - close)) + ";";
    std::erase_if(parameters, [](char c) { return c == ' ' || c == '"' || c == ','; });
    if (parameters.find(";rel=next;") != links.npos)
      return links.substr(open + 1, close - open - 1);
    open = following;
  }
  return "";
}

Page FetchPage(Client& client, const std::string& repository, const std::string& address) {
  Page page;
  client.Persist(repository, [&] {
    page.text.clear();
    std::string url = address;
    const Response response = client.Get(url, "", [&](const Response&, std::string_view bytes) {
      page.text += bytes;
      if (page.text.size() > kMostPageBytes) {
        throw std::runtime_error("a page of the listing is above the limit of " +
                                 FormatBytes(kMostPageBytes));
      }
    });
    const std::string next = NextLink(response.Header("link"));
    if (!next.empty()) page.next = ResolveUrl(url, next);
  });
  return page;
}

std::string Field(const JsonRecord& record, const std::string& key) {
  const auto found = record.find(key);
  return found == record.end() ? "" : found->second;
}

std::vector<JsonRecord> ReadRecords(const Page& page, const std::string& repository) {
  std::optional<std::vector<JsonRecord>> records = ReadJsonRecords(page.text);
  if (records) return std::move(*records);
  throw std::runtime_error(repository +
                           ": the answer is not a hub's JSON; check HF_ENDPOINT and any proxy");
}

RepositoryFile ReadEntry(const JsonRecord& record, const std::string& repository) {
  const std::string path = Field(record, "path");
  if (!IsSafePath(path)) {
    throw std::runtime_error(
        fmt::format("{}: the hub lists '{}', which is not a safe name for a file in the cache",
                    repository, Printable(path)));
  }
  const auto size = ToNumber<std::uint64_t>(Field(record, "size"));
  if (!size || *size > kLargestFile) {
    throw std::runtime_error(
        fmt::format("{}: the hub lists no valid size for {}", repository, path));
  }
  const bool is_lfs = record.contains("lfs.oid");
  const std::string hash = Field(record, is_lfs ? "lfs.oid" : "oid");
  return {path, *size, IsHash(hash, is_lfs ? kSha256Digits : kSha1Digits) ? hash : ""};
}

}  // namespace

Listing ListRepository(Client& client, const std::string& repository) {
  const std::string base = fmt::format("{}/api/models/{}", client.endpoint(), repository);
  const std::vector<JsonRecord> revision =
      ReadRecords(FetchPage(client, repository, base + "/revision/main"), repository);
  Listing listing{.commit = revision.empty() ? "" : Field(revision.front(), "sha")};
  if (!IsHash(listing.commit, kSha1Digits)) {
    throw std::runtime_error(fmt::format("{}: the hub gives '{}', which is not a commit's hash",
                                         repository, Printable(listing.commit)));
  }

  // By commit, so that a push in the meantime changes nothing.
  std::string url = fmt::format("{}/tree/{}?recursive=true", base, listing.commit);
  for (std::set<std::string> seen; !url.empty();) {
    if (!seen.insert(url).second || seen.size() > kMostPages) break;
    const Page page = FetchPage(client, repository, url);
    for (const JsonRecord& record : ReadRecords(page, repository)) {
      if (Field(record, "type") == "file") listing.files.push_back(ReadEntry(record, repository));
    }
    if (listing.files.size() > kMostFiles) break;
    url = page.next;
  }
  if (!url.empty()) {
    throw std::runtime_error(
        fmt::format("{}: the hub's listing does not end within {} pages and {} files", repository,
                    kMostPages, kMostFiles));
  }
  return listing;
}

}  // namespace kimi::cli::hub
