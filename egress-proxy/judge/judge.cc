#include "egress-proxy/judge/judge.h"

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "egress-proxy/judge/method_override.h"

namespace nimbus::egress {
namespace {

constexpr std::string_view kUploadPack = "/git-upload-pack";

bool IsWebPort(uint16_t port) { return port == 80 || port == 443; }

// Java's clients make these offers unasked. The proxy drops them, so the request stays what it is.
bool IsIdleOffer(std::string_view upgrade) {
  return upgrade.empty() || EqualsIgnoringCase(upgrade, "h2c") || ToLower(upgrade).starts_with("tls/");
}

bool LooksLikeGitFetch(const http::RequestHead& head) {
  if (head.method == "GET")
    return !head.has_body && head.target.ends_with("/info/refs?service=git-upload-pack") &&
           head.query() == "service=git-upload-pack";
  return head.method == "POST" && head.target.ends_with(kUploadPack) && head.query().empty() &&
         head.headers.Get("content-type") == "application/x-git-upload-pack-request";
}

// A server may read a path that is not plain as one outside any prefix.
bool MatchesPaths(const Rule& rule, std::string_view path) {
  const auto covers = [&](const std::string& prefix) { return IsBelowPath(path, prefix); };
  const auto describes = [&](const std::string& route) { return FitsRoute(path, route); };
  if (rule.paths.empty() && rule.routes.empty()) return true;
  return IsPlainPath(path) &&
         (std::ranges::any_of(rule.paths, covers) || std::ranges::any_of(rule.routes, describes));
}

bool Matches(const Rule& rule, const RequestFacts& request) {
  return std::ranges::find(rule.methods, request.method) != rule.methods.end() &&
         rule.hosts.Find(request.host, request.port) && MatchesPaths(rule, request.path);
}

std::optional<size_t> FindTrust(const HostSet& allowed, const RequestFacts& request) {
  const auto found = allowed.Find(request.host, request.port);
  if (!found || !request.method.empty()) return found;
  // A raw relay to a web port would reach every other tenant of the host's CDN.
  std::optional<size_t> named;
  if (!IsWebPort(request.port)) {
    allowed.AnyMatch(request.host, request.port, [&](size_t index) {
      if (allowed.patterns()[index].port != 0) named = index;
      return named.has_value();
    });
  }
  return named;
}

std::optional<Decision> FindException(const Policy& policy, const RequestFacts& request, RuleRange rules) {
  if (policy.rules.empty() && policy.grants.empty()) return std::nullopt;
  // An upgrade or an override turns the request into one that the rule did not name.
  if (request.upgrade || request.method_override) return std::nullopt;
  for (size_t i = rules.begin; i < std::min(rules.end, policy.rules.size()); ++i) {
    if (Matches(policy.rules[i], request)) return Decision{Reason::kRule, i};
  }
  if (!request.git_fetch || !IsPlainPath(request.path)) return std::nullopt;
  for (size_t i = 0; i < policy.grants.size(); ++i) {
    if (policy.grants[i].hosts.Find(request.host, request.port)) return Decision{Reason::kGrant, i};
  }
  return std::nullopt;
}

// The narrowest change of policy that would let the request pass.
std::string Remedy(const Policy& policy, const RequestFacts& request) {
  const std::string host = request.host.Bracketed();
  if (request.method.empty()) {
    return IsWebPort(request.port)
               ? "Ports 80 and 443 carry only HTTP."
               : fmt::format("To permit it, add \"{}:{}\" to allowedHosts.", host, request.port);
  }
  const std::string trust = fmt::format("add \"{}\" to allowedHosts", host);
  if (request.upgrade || request.method_override) {
    return fmt::format("No rule can match it; to permit it, {}.", trust);
  }
  const bool granted = std::ranges::any_of(policy.grants, [&](const Grant& grant) {
    return grant.hosts.Find(request.host, request.port).has_value();
  });
  const bool plain = IsPlainPath(request.path);
  if (plain && request.path.ends_with(kUploadPack) && granted)
    return "It is not a fetch request, as the git-fetch grant requires.";
  if (plain && (request.git_fetch || request.path.ends_with(kUploadPack))) {
    return fmt::format(
        R"(To permit clone and fetch, add {{"type": "git-fetch", "hosts": ["{}"]}} to egress.grants.)", host);
  }
  // As a rule's path, "/" would only look narrow.
  const std::string paths =
      !plain || request.path == "/" ? "" : fmt::format(R"(, "paths": [{}])", Quoted(request.path));
  return fmt::format(R"(To permit it, {}, or add {{"hosts": ["{}"], "methods": [{}]{}}} to egress.rules.)",
                     trust, host, Quoted(request.method), paths);
}

std::string DescribeWrite(const RequestFacts& request) {
  if (request.method.empty()) return "A protocol other than HTTP";
  if (request.upgrade) return "An upgrade";
  return request.method_override ? "A method override" : Printable(request.method);
}

}  // namespace

bool IsReadMethod(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS";
}

bool IsBelowPath(std::string_view path, std::string_view prefix) {
  if (prefix.ends_with('/')) prefix.remove_suffix(1);
  return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/');
}

bool FitsRoute(std::string_view path, std::string_view route) {
  while (route != "/**") {
    if (route.empty() || path.empty()) return route.empty() && path.empty();
    const std::string_view wanted = TakeFront(route, route.find('/', 1));
    const std::string_view segment = TakeFront(path, path.find('/', 1));
    if (wanted == "/*" ? segment == "/" : segment != wanted) return false;
  }
  return true;
}

std::vector<std::string> RoutesOf(const Rule& rule) {
  std::vector<std::string> routes = rule.routes;
  for (const std::string& path : rule.paths) routes.push_back(path + (path.ends_with('/') ? "**" : "/**"));
  if (routes.empty()) routes.emplace_back("/**");
  return routes;
}

RequestFacts FactsOf(const HostName& host, uint16_t port, const http::RequestHead& head) {
  RequestFacts facts{.host = host,
                     .port = port,
                     .method = head.method,
                     .path = head.path(),
                     .has_body = head.has_body,
                     .upgrade = !IsIdleOffer(head.upgrade),
                     .method_override = HasOverrideParameter(head.query()),
                     .git_fetch = LooksLikeGitFetch(head)};
  // The size that the head has as HTTP/1.1, whichever protocol it came in.
  facts.head_bytes = head.method.size() + head.target.size() + head.authority.size() + 22;
  for (const http::Field field : head.headers) {
    facts.head_bytes += field.name.size() + field.value.size() + 4;
    facts.method_override |= IsOverrideHeader(field.name);
  }
  return facts;
}

Decision Judge(const Policy& policy, const RequestFacts& request, uint64_t budget_used, RuleRange rules) {
  if (const auto index = policy.denied_hosts.Find(request.host, request.port))
    return {Reason::kDeniedHost, *index};
  if (const auto index = FindTrust(policy.allowed_hosts, request)) {
    // Nobody can tell who authenticates inside a tunnel.
    const auto required =
        request.method.empty() ? policy.require_credential.Find(request.host, request.port) : std::nullopt;
    return required ? Decision{Reason::kForeignCredential, *required}
                    : Decision{Reason::kAllowedHost, *index};
  }
  if (const auto exception = FindException(policy, request, rules)) return *exception;
  const std::optional<size_t> read_host = policy.read_hosts.Find(request.host, request.port);
  if (!policy.reads && !read_host) return {Reason::kReadsDisabled};
  if (!IsReadMethod(request.method) || request.upgrade || request.method_override) {
    return {Reason::kWriteToUntrustedHost};
  }
  if (request.has_body) return {Reason::kBodyOnRead};
  if (request.head_bytes > policy.max_read_request_bytes) return {Reason::kReadTooLarge};
  if (read_host) return {Reason::kReadHost, *read_host};
  const auto& budget = policy.read_budget_bytes_per_minute;
  return {budget && budget_used + request.head_bytes > *budget ? Reason::kReadBudget : Reason::kRead};
}

HostName WithoutService(const HostName& name) {
  constexpr size_t kLongestService = 16;  // With its underscore (RFC 6335).
  const auto [service, below] = Cut(name.text(), '.');
  const auto [protocol, host] = Cut(below, '.');
  const bool known = protocol == "_tcp" || protocol == "_udp" || protocol == "_tls" || protocol == "_sctp";
  if (!known || !service.starts_with('_') || service.size() > kLongestService) return name;
  return HostName::Parse(host).value_or(name);
}

bool MayLookUp(const Policy& policy, const HostName& name) {
  const HostName host = WithoutService(name);
  return std::ranges::any_of(policy.allowed_hosts.patterns(), [&](const HostPattern& pattern) {
    const bool named = pattern.host.text() == host.text() || pattern.host.text() == name.text();
    return named && !pattern.wildcard && !policy.denied_hosts.Find(pattern.host, pattern.port);
  });
}

std::string Explain(const Policy& policy, const RequestFacts& request, const Decision& decision) {
  const std::string& host = request.host.text();
  const size_t index = decision.index;
  switch (decision.reason) {
    case Reason::kAllowedHost:
      return fmt::format("allowedHosts[{}], \"{}\", trusts {}.", index,
                         policy.allowed_hosts.patterns()[index].ToString(), host);
    case Reason::kRule:
      return fmt::format("egress.rules[{}] permits it.", index);
    case Reason::kGrant:
      return fmt::format("egress.grants[{}] permits git fetches from {}.", index, host);
    case Reason::kReadHost:
      return fmt::format("egress.readHosts[{}], \"{}\", permits reads from {}, at no charge.", index,
                         policy.read_hosts.patterns()[index].ToString(), host);
    case Reason::kForeignCredential:
      return fmt::format("egress.requireCredential[{}] names {}, and a tunnel could carry any credential.",
                         index, host);
    case Reason::kRead:
      return "It is a read, and egress.reads permits reads from any public host.";
    case Reason::kDeniedHost:
      return fmt::format("egress.deniedHosts[{}], \"{}\", refuses {}. Nothing overrides it.", index,
                         policy.denied_hosts.patterns()[index].ToString(), host);
    case Reason::kReadsDisabled:
      return fmt::format("egress.reads is false, and nothing permits this request to {}. {}", host,
                         Remedy(policy, request));
    case Reason::kWriteToUntrustedHost:
      return fmt::format("{} counts as a write, and {} is not trusted with it. {}", DescribeWrite(request),
                         host, Remedy(policy, request));
    case Reason::kBodyOnRead:
      return fmt::format("A read from {} may not have a body. {}", host, Remedy(policy, request));
    case Reason::kReadTooLarge:
      return fmt::format(
          "The URL and headers are {} bytes, and egress.maxReadRequestBytes is {}. Raise it, or add \"{}\" "
          "to allowedHosts.",
          request.head_bytes, policy.max_read_request_bytes, request.host.Bracketed());
    case Reason::kReadBudget:
      return fmt::format(
          "Reads have used up egress.readBudgetBytesPerMinute, {}. Wait, raise it, or add \"{}\" to "
          "allowedHosts.",
          policy.read_budget_bytes_per_minute.value_or(0), request.host.Bracketed());
    default:
      return std::string(NameOf(decision.reason));
  }
}

Refusal RefuseLeak(const Policy& policy, uint64_t bits, uint64_t bits_left, uint64_t bits_for_link) {
  constexpr size_t kMostNamed = 20;
  std::string text = fmt::format(
      "This read would cost {} bytes, and {} are left of egress.leakBudget, which is {} for the sandbox's "
      "life. ",
      (bits + 7) / 8, bits_left / 8, policy.leak_budget.value_or(0));
  if (bits_for_link <= bits_left) {
    text += fmt::format(
        "You can still follow a link from a page that you have read, just as it stands there, for {} bytes. "
        "Any "
        "other URL costs its length, and so does a cookie or a range of your own making. ",
        (bits_for_link + 7) / 8);
  } else {
    text += "That is too little for any link, and waiting does not renew it. ";
  }
  std::vector<std::string> free;
  for (const HostSet* hosts : {&policy.read_hosts, &policy.allowed_hosts}) {
    for (const HostPattern& pattern : hosts->patterns()) {
      if (free.size() == kMostNamed) break;
      free.push_back(pattern.ToString());
    }
  }
  if (!free.empty()) text += fmt::format("Reading these hosts costs nothing: {}. ", Join(free, ", "));
  text += "The sandbox's owner can raise the budget, or add to egress.links or egress.readHosts.";
  return {Reason::kLeakBudget, std::move(text)};
}

}  // namespace nimbus::egress
