// URLs in the one spelling by which a link and a request for it are compared.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/policy/host.h"

namespace nimbus {

inline constexpr size_t kMaxLinkBytes = 4096;

// "https://host:8443/path?query", without the scheme's own port. No two requests that differ have the same.
std::string UrlOf(bool tls, const HostName& host, uint16_t port, std::string_view target);

// Sets `url` to what a browser would ask for, to follow the untrusted `link` on the page at `base`. That is a
// result of either function, or empty. False unless the link leads to an http or https URL.
[[nodiscard]] bool ResolveLink(std::string_view base, std::string_view link, std::string& url);

// A whole URL, as a person wrote it.
Result<std::string> ParseLink(std::string_view text);

}  // namespace nimbus
