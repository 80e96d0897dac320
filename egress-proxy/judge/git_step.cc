#include "egress-proxy/judge/git_step.h"

#include <array>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

constexpr std::string_view kRefsEnding = "/info/refs";
constexpr std::string_view kUploadPackEnding = "/git-upload-pack";
constexpr std::string_view kReceivePackEnding = "/git-receive-pack";
constexpr std::array<std::string_view, 2> kLfsFolders = {"/info/lfs/", "/gitlab-lfs/"};

// What stands before and after a repository's LFS folder.
std::pair<std::string_view, std::string_view> CutAtLfs(std::string_view path) {
  for (const std::string_view folder : kLfsFolders) {
    const size_t at = path.find(folder);
    if (at != std::string_view::npos) return {path.substr(0, at), path.substr(at + folder.size())};
  }
  return {};
}

GitStep LfsStepOf(const http::RequestHead& head, std::string_view call) {
  if (head.method == "POST" && call == "objects/batch") return GitStep::kLfsBatch;
  if (head.method == "POST" && (call == "verify" || call == "locks/verify")) return GitStep::kLfsVerify;
  const std::vector<std::string_view> parts = Split(call, '/');
  if (parts.size() < 2 || parts[0] != "objects" || !IsObjectId(parts[1])) return GitStep::kNone;
  if (head.method == "GET" && !head.has_body && parts.size() == 2) return GitStep::kFetchByHead;
  const bool sized = parts.size() == 3 && ParseInteger<uint64_t>(parts[2]);
  return head.method == "PUT" && (parts.size() == 2 || sized) ? GitStep::kPushByHead : GitStep::kNone;
}

}  // namespace

bool IsObjectId(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

GitStep GitStepOf(const http::RequestHead& head) {
  const std::string_view path = head.path();
  if (path.ends_with(kRefsEnding)) {
    if (head.method != "GET" || head.has_body) return GitStep::kNone;
    if (head.query() == "service=git-upload-pack") return GitStep::kFetchByHead;
    return head.query() == "service=git-receive-pack" ? GitStep::kPushByHead : GitStep::kNone;
  }
  if (path.size() != head.target.size()) return GitStep::kNone;
  const auto posts = [&](std::string_view type) {
    return head.method == "POST" && head.has_body && head.headers.Get("content-type") == type;
  };
  if (path.ends_with(kUploadPackEnding))
    return posts("application/x-git-upload-pack-request") ? GitStep::kUploadPack : GitStep::kNone;
  if (path.ends_with(kReceivePackEnding))
    return posts("application/x-git-receive-pack-request") ? GitStep::kReceivePack : GitStep::kNone;
  const std::string_view call = CutAtLfs(path).second;
  return call.empty() ? GitStep::kNone : LfsStepOf(head, call);
}

std::string_view RepoOf(std::string_view path) {
  std::string_view repo = CutAtLfs(path).first;
  for (const std::string_view ending : {kRefsEnding, kUploadPackEnding, kReceivePackEnding}) {
    if (path.ends_with(ending)) repo = path.substr(0, path.size() - ending.size());
  }
  if (repo.ends_with(".git")) repo.remove_suffix(4);
  return repo;
}

}  // namespace nimbus::egress
