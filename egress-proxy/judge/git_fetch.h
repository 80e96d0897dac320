#pragma once

#include <string_view>

namespace nimbus::egress {

// Whether the untrusted body of a POST to git-upload-pack is a fetch request of protocol 0, 1 or 2 and
// nothing else. `encoding` is its Content-Encoding.
[[nodiscard]] bool IsGitFetchBody(std::string_view body, std::string_view encoding);

}  // namespace nimbus::egress
