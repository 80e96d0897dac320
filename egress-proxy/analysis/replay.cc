#include "egress-proxy/analysis/replay.h"

#include "egress-proxy/judge/address_guard.h"
#include "egress-proxy/judge/charge.h"
#include "egress-proxy/judge/own_credentials.h"
#include "proto/policy/url.h"

namespace nimbus::egress {

// A record does not say whether a request that passed had a stranger's credential too.
bool Replayer::LacksOwnCredential(const Record& record, const RequestFacts& facts, Reason now) const {
  if (!policy_.require_credential.Find(facts.host, facts.port)) return false;
  if (record.reason == NameOf(Reason::kForeignCredential)) return true;
  return record.credentials.empty() && NeedsOwnCredential(facts, now);
}

// A read that had no budget is taken to have spelled out its URL, of which the record lacks the query.
uint64_t Replayer::ChargeOf(const Record& record, const HostName& host) const {
  if (record.leak_bits + record.refused_bits > 0) return record.leak_bits + record.refused_bits;
  return Charge({host.text(), UrlOf(record.tls, host, record.port, record.path)}, links_);
}

std::optional<Reason> Replayer::Take(const Record& record) {
  if (record.final) leak_bits_.erase(record.sandbox);
  if (record.type == audit::type::kClose)
    budgets_.erase(record.sandbox);  // A proxy starts with its whole budget.
  const std::optional<Reason> before = ReasonNamed(record.reason);
  if (!before || (!Permits(*before) && *before < Reason::kDeniedHost))
    return std::nullopt;  // No policy's doing.
  const Result<HostName> host = HostName::Parse(record.host);
  if (!host) return std::nullopt;
  if (record.is_lookup())
    return MayLookUp(policy_, *host) ? std::nullopt : std::optional(Reason::kReadsDisabled);

  ReadBudget* budget = policy_.read_budget_bytes_per_minute ? &budgets_[record.sandbox] : nullptr;
  const Duration began = record.when.time_since_epoch() - Duration(static_cast<uint32_t>(record.duration_ms));
  const bool counted = budget != nullptr && began > Duration();
  const RequestFacts facts = record.Facts(*host);
  Reason now = Judge(policy_, facts, counted ? budget->Used(began) : 0).reason;
  // Whoever was asked would answer the same.
  if (!record.decided_by.empty() && MayAsk(policy_, facts, now)) now = *before;

  const bool bad_seal =
      *before == Reason::kCredentialInvalid || *before == Reason::kCredentialWrongDestination;
  if (Permits(now) && !bad_seal && LacksOwnCredential(record, facts, now)) now = Reason::kForeignCredential;
  if (now == Reason::kRead && policy_.leak_budget && !bad_seal) {
    uint64_t& spent = leak_bits_[record.sandbox];
    const uint64_t bits = ChargeOf(record, *host);
    if (bits > 8 * *policy_.leak_budget - spent) {
      now = Reason::kLeakBudget;
    } else {
      spent += bits;
    }
  }
  if (now == Reason::kRead && counted && !bad_seal) budget->Spend(record.head_bytes, began);
  const std::optional<IpAddress> address = IpAddress::Parse(record.address);
  if (Permits(now) && address && IsDenied(policy_.denied_hosts, *address, record.port))
    now = Reason::kDeniedHost;
  // What stopped it after the policy had let it pass would stop it again.
  if (Permits(now) && *before >= Reason::kPrivateAddress) now = *before;
  if (Permits(now) && now != Reason::kAllowedHost && record.private_address) now = Reason::kPrivateAddress;
  return now != *before ? std::optional(now) : std::nullopt;
}

}  // namespace nimbus::egress
