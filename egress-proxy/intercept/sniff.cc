#include "egress-proxy/intercept/sniff.h"

#include "common/base/text.h"

namespace nimbus::egress {

Protocol Sniff(std::string_view start) {
  constexpr size_t kLongestMethod = 24;
  constexpr size_t kEnough = 8192;
  if (start.starts_with("\x16\x03")) return Protocol::kTls;
  if (start.starts_with("PRI * HTTP/2.0\r\n")) return Protocol::kHttp2;
  if (start.starts_with("\r\n")) start.remove_prefix(2);  // RFC 9112 lets an empty line come first.
  if (start.empty() || start == "\x16" || start == "\r") return Protocol::kUndecided;

  // A request line: a word, a space, and " HTTP/" before the line ends. Redis has "GET key" too.
  size_t method = 0;
  while (method < start.size() &&
         (IsAlphanumeric(start[method]) || start[method] == '-' || start[method] == '_')) {
    if (++method > kLongestMethod) return Protocol::kOther;
  }
  if (method == start.size()) return Protocol::kUndecided;
  if (method == 0 || start[method] != ' ') return Protocol::kOther;
  const size_t end = start.substr(0, kEnough).find('\n');
  if (end == std::string_view::npos) return start.size() < kEnough ? Protocol::kUndecided : Protocol::kHttp1;
  return start.substr(0, end).find(" HTTP/") != std::string_view::npos ? Protocol::kHttp1 : Protocol::kOther;
}

}  // namespace nimbus::egress
