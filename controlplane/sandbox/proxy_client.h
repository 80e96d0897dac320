#pragma once

#include <functional>
#include <string>

#include "common/http/fetch.h"
#include "controlplane/providers/provider.h"

namespace nimbus {

// Blocking calls to one proxy's admin listener, which must prove the identity pinned at its start.
class ProxyClient {
 public:
  // Takes the whole JSON lines that begin at byte `offset` of the audit log.
  using AuditSink = std::function<Result<>(uint64_t offset, const std::string& lines)>;

  // `control_key` must outlive this.
  ProxyClient(std::string sandbox, const Placement& placement, const SigningKey& control_key);

  // Fails with kConflict if the proxy has this version or a later one already, or has been closed.
  Result<> Enforce(uint64_t version, const Policy& policy, const CurrentSeals& seals) const;

  // The one in force, or zero.
  Result<int64_t> PolicyVersion() const;

  // Hands over the records from `offset` on, and moves it. The proxy forgets those that `sink` has taken.
  Result<> DrainAudit(uint64_t& offset, const AuditSink& sink) const;

  // Stops all traffic and writes the closing record.
  Result<> Close() const;

  // Has the proxy die without a word, as a crash would. Its supervisor restarts it, or else exits too.
  void Kill(bool restart) const;

 private:
  Result<std::string> Send(std::string method, std::string target, std::string_view body = "") const;

  std::string sandbox_;
  SocketAddress address_;
  std::string ca_pem_;
  const SigningKey& control_key_;
};

}  // namespace nimbus
