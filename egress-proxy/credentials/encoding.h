// Decides how the body of a response can be searched for a secret. No I/O.
#pragma once

#include "common/base/result.h"
#include "common/http/message.h"

namespace nimbus::egress {

// Leaves the origin no encoding to choose that the proxy can't see through.
void LimitEncodings(http::Headers& request_headers);

struct BodyPlan {
  enum class Compression {
    kNone,
    kDecode,  // It only served the transfer, so the client gets the body decoded.
    kKeep,    // It is part of the object, so the client gets the same bytes if they hold no secret.
  };
  enum class Framing { kText, kWebSocket, kEnvelopes, kEventStream };

  Compression compression = Compression::kNone;
  Framing framing = Framing::kText;
  bool may_be_raw_deflate = false;
  bool live = false;  // The client may need the head long before the body begins.
};

// `head` is untrusted, and `path` is the request's. Fails for a body that can't be searched.
Result<BodyPlan> PlanFor(const http::ResponseHead& head, std::string_view path);

}  // namespace nimbus::egress
