#include "egress-proxy/relay/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include "common/base/metrics.h"

namespace nimbus::egress {

Metrics::Metrics() : registry_(std::make_unique<prometheus::Registry>()) {
  const auto family = [&](const std::string& name, const char* help) -> auto& {
    return prometheus::BuildCounter()
        .Name("nimbus_egress_" + name + "_total")
        .Help(help)
        .Register(*registry_);
  };
  auto& decisions = family("requests", "Requests and tunnels that have ended");
  for (size_t i = 0; i < kReasonCount; ++i) {
    const auto reason = static_cast<Reason>(i);
    decisions_[i] = &decisions.Add(
        {{"decision", Permits(reason) ? "allow" : "deny"}, {"reason", std::string(NameOf(reason))}});
  }
  auto& bytes = family("bytes", "Bytes sent to origins (out) and received from them (in)");
  bytes_out_ = &bytes.Add({{"direction", "out"}});
  bytes_in_ = &bytes.Add({{"direction", "in"}});
  swaps_ = &family("credential_swaps", "Credentials sent to their hosts").Add({});
  failed_handshakes_ = &family("failed_handshakes", "TLS handshakes that a client did not finish").Add({});
  failed_reloads_ = &family("failed_reloads", "Policies that were refused").Add({});
}

Metrics::~Metrics() = default;

void Metrics::Count(const Outcome& outcome, size_t credentials) {
  // These two count as what the client was told, even where the record says that the name had left.
  Reason reason = outcome.reason;
  if (outcome.error == audit::error::kOriginTls) reason = Reason::kOriginTls;
  if (outcome.error == audit::error::kOriginUnreachable) reason = Reason::kOriginUnreachable;
  decisions_[static_cast<size_t>(reason)]->Increment();
  bytes_out_->Increment(static_cast<double>(outcome.bytes_out));
  if (!Permits(reason)) return;
  bytes_in_->Increment(static_cast<double>(outcome.bytes_in));
  swaps_->Increment(static_cast<double>(credentials));
}

void Metrics::CountFailedHandshake() { failed_handshakes_->Increment(); }
void Metrics::CountFailedReload() { failed_reloads_->Increment(); }

std::string Metrics::Render(const Levels& levels) {
  const auto set = [&](const std::string& name, const char* help, auto value) {
    prometheus::BuildGauge()
        .Name("nimbus_egress_" + name)
        .Help(help)
        .Register(*registry_)
        .Add({})
        .Set(static_cast<double>(value));
  };
  set("client_connections", "Open connections from the workload", levels.client_connections);
  set("origin_connections", "Pooled connections to origins", levels.origin_connections);
  set("requests_in_flight", "Requests and tunnels under way", levels.flows);
  set("policy_version", "The policy in force; 0 for none", levels.policy_version);
  set("audit_available", "0 while traffic is refused because records cannot be kept",
      levels.audit_available ? 1 : 0);
  set("leak_budget_bytes", "egress.leakBudget; 0 without one", levels.leak_budget_bits / 8);
  set("leak_spent_bytes", "What reads have been charged", static_cast<double>(levels.leak_spent_bits) / 8);
  set("known_texts", "Links and header values that a read can name cheaply", levels.known_texts);
  return RenderMetrics(*registry_);
}

}  // namespace nimbus::egress
