// Which step of git's or Git LFS's protocol a request has the shape of, by its head alone. Pure.
#pragma once

#include <string_view>

#include "common/http/message.h"

namespace nimbus::egress {

enum class GitStep {
  kNone,
  // These say all there is to know.
  kFetchByHead,  // Lists refs, or downloads an LFS object.
  kPushByHead,   // Lists refs, or uploads an LFS object.
  // These are what they seem only if their bodies agree.
  kUploadPack,
  kReceivePack,
  kLfsBatch,  // Of a fetch or of a push.
  kLfsVerify,
};

GitStep GitStepOf(const http::RequestHead& head);

// For the path of such a step, as a route: "/acme/app".
std::string_view RepoOf(std::string_view path);

// 40 or 64 lower-case hex digits.
bool IsObjectId(std::string_view text);

}  // namespace nimbus::egress
