#include "proto/policy/url.h"

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/text.h"

namespace nimbus {
namespace {

constexpr std::string_view kHttp = "http://";
constexpr std::string_view kHttps = "https://";

uint16_t UsualPort(bool tls) { return tls ? 443 : 80; }

// Empty for a relative link.
std::string_view SchemeOf(std::string_view link) {
  const auto* const end = std::ranges::find_if(link, [](char c) { return c == ':' || c == '/' || c == '?'; });
  return end != link.end() && *end == ':' ? std::string_view(link.begin(), end) : "";
}

bool AppendOrigin(std::string& url, bool tls, std::string_view authority) {
  authority.remove_prefix(authority.rfind('@') + 1);
  const std::optional<HostAndPort> parts = SplitHostPort(authority);
  if (!parts || parts->port == 0) return false;
  const Result<HostName> host = HostName::Parse(parts->host);
  if (!host) return false;
  url.append(tls ? kHttps : kHttp).append(host->Bracketed());
  if (parts->port && parts->port != UsualPort(tls)) url.append(":").append(std::to_string(*parts->port));
  return true;
}

bool NeedsEscape(unsigned char c) { return c <= ' ' || c >= 0x7f || c == '"' || c == '<' || c == '>'; }

void AppendEscaped(std::string& url, std::string_view text) {
  while (true) {
    url.append(TakeFront(text, std::ranges::find_if(text, NeedsEscape) - text.begin()));
    if (text.empty()) return;
    url.append(PercentEncode(TakeFront(text, 1)));
  }
}

// `url` ends in a slash, and its path begins at `root`.
void AppendSegments(std::string& url, size_t root, std::string_view path) {
  while (!path.empty()) {
    const size_t slash = path.find('/');
    const std::string_view segment = TakeFront(path, slash);
    const std::string_view separator = TakeFront(path, 1);
    if (segment == "..") {
      if (url.size() > root + 1) url.resize(url.rfind('/', url.size() - 2) + 1);
    } else if (segment != ".") {
      AppendEscaped(url, segment);
      url.append(separator);
    }
  }
}

}  // namespace

std::string UrlOf(bool tls, const HostName& host, uint16_t port, std::string_view target) {
  std::string url(tls ? kHttps : kHttp);
  url.append(host.Bracketed());
  if (port != UsualPort(tls)) url.append(":").append(std::to_string(port));
  // Such a target must not pass for more of the host or the port.
  if (!target.starts_with('/')) url += ' ';
  return url.append(target);
}

bool ResolveLink(std::string_view base, std::string_view link, std::string& url) {
  link = Trim(Cut(link, '#').first);
  const std::string_view scheme = SchemeOf(link);
  bool tls = base.starts_with(kHttps);
  if (!scheme.empty()) {
    tls = EqualsIgnoringCase(scheme, "https");
    if (!tls && !EqualsIgnoringCase(scheme, "http")) return false;
    link.remove_prefix(scheme.size() + 1);
    if (!link.starts_with("//")) return false;
  }
  if (scheme.empty() && base.empty()) return false;

  std::string_view path = TakeFront(link, link.find('?'));
  const std::string_view query = link;
  url.clear();
  size_t root = 0;
  if (path.starts_with("//")) {
    path.remove_prefix(2);
    if (!AppendOrigin(url, tls, TakeFront(path, path.find('/')))) return false;
    root = url.size();
    url += '/';
  } else {
    const std::string_view page = Cut(base, '?').first;
    root = page.find('/', kHttps.size());
    if (root == std::string_view::npos) return false;
    if (path.empty()) {
      url.append(query.empty() ? base : page);
    } else {
      url.append(page.substr(0, 1 + (path.starts_with('/') ? root : page.rfind('/'))));
    }
  }
  if (path.starts_with('/')) path.remove_prefix(1);
  AppendSegments(url, root, path);
  AppendEscaped(url, query);
  return true;
}

Result<std::string> ParseLink(std::string_view text) {
  std::string url;
  if (!ResolveLink("", text, url))
    return Fail(Error::kInvalid, "{} is not a whole URL such as https://example.com/start", Quoted(text));
  if (url.size() > kMaxLinkBytes) return Fail(Error::kInvalid, "it is over {} bytes", kMaxLinkBytes);
  return url;
}

}  // namespace nimbus
