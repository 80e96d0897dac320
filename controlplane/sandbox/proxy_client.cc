#include "controlplane/sandbox/proxy_client.h"

#include <openssl/ssl.h>

#include <cmath>

#include "common/base/text.h"
#include "common/io/tls.h"

namespace nimbus {
namespace {

// Longer than the longest pause before a proxy's restart.
constexpr Duration kTimeout = std::chrono::seconds(10);
constexpr size_t kMaxResponseBytes = 2 << 20;
// More than a full spool, so that one drain empties a closed proxy and still ends beside a busy one.
constexpr int kMaxAuditBatches = 128;

}  // namespace

ProxyClient::ProxyClient(std::string sandbox, const Placement& placement, const SigningKey& control_key)
    : sandbox_(std::move(sandbox)),
      address_(placement.proxy),
      ca_pem_(placement.identity.ca_pem),
      control_key_(control_key) {}

Result<std::string> ProxyClient::Send(std::string method, std::string target, std::string_view body) const {
  const http::Endpoint endpoint{address_, std::string(kProxyAdminHost), NewClientContext()};
  // Some systems prefer P-384, which would make each of these frequent handshakes cost five times as much.
  SSL_CTX_set1_groups_list(endpoint.tls.get(), "X25519:P-256");
  TRY(TrustCertificates(endpoint.tls.get(), ca_pem_));
  http::RequestHead head{.method = std::move(method), .target = std::move(target)};
  head.headers.Add("Authorization", "Bearer " + MakeAdminToken(sandbox_, control_key_));
  Result<http::Response> response = http::Fetch(endpoint, std::move(head), body, kTimeout, kMaxResponseBytes);
  if (!response) return Fail(Error::kUnavailable, "cannot reach egress-proxy: {}", response.error().message);
  const int status = response->head.status;
  if (status < 300) return std::move(response->body);
  return Fail(status == 409 ? Error::kConflict : Error::kInternal, "egress-proxy answered {}: {}", status,
              Printable(Trim(response->body)));
}

Result<> ProxyClient::Enforce(uint64_t version, const Policy& policy, const CurrentSeals& seals) const {
  TRY(Send("PUT", "/v1/policy", SignPolicyUpdate({sandbox_, version, policy, seals}, control_key_)));
  return {};
}

// From the metrics, which every released proxy has.
Result<int64_t> ProxyClient::PolicyVersion() const {
  TRY_ASSIGN(const std::string metrics, Send("GET", "/metrics"));
  for (const std::string_view line : Split(metrics, '\n')) {
    const auto [name, value] = Cut(line, ' ');
    if (name == "nimbus_egress_policy_version")
      return std::llround(std::strtod(std::string(value).c_str(), nullptr));
  }
  return Fail(Error::kInternal, "egress-proxy does not tell its policy version");
}

Result<> ProxyClient::DrainAudit(uint64_t& offset, const AuditSink& sink) const {
  for (int batch = 0; batch < kMaxAuditBatches; ++batch) {
    TRY_ASSIGN(const std::string lines, Send("GET", fmt::format("/v1/audit?offset={}", offset)));
    if (lines.empty()) break;
    TRY(sink(offset, lines));
    offset += lines.size();
  }
  return {};
}

Result<> ProxyClient::Close() const {
  TRY(Send("POST", "/v1/close"));
  return {};
}

void ProxyClient::Kill(bool restart) const {
  std::ignore = Send("POST", fmt::format("/v1/kill?restart={}", restart));
}

}  // namespace nimbus
