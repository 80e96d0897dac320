// Reads the untrusted JSON bodies of MCP and of Git LFS. Whatever a server might read otherwise is refused.
// Pure.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/http/message.h"

namespace nimbus::egress {

// The tools that it calls, if all else in it belongs to MCP's handshake and listings or answers the server.
Result<std::vector<std::string>> ReadMcpCall(const http::Headers& headers, std::string_view body);

// A batch request, or one that verifies an upload or its locks.
enum class LfsCall { kDownload, kOfPush };
Result<LfsCall> ReadLfsCall(const http::Headers& headers, std::string_view body);

}  // namespace nimbus::egress
