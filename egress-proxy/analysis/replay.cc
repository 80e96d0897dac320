#include "egress-proxy/analysis/replay.h"

#include "egress-proxy/judge/address_guard.h"

namespace nimbus::egress {

std::optional<Reason> Replayer::Take(const Record& record) {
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
  Reason now = Judge(policy_, record.Facts(*host), counted ? budget->Used(began) : 0).reason;

  const bool bad_seal =
      *before == Reason::kCredentialInvalid || *before == Reason::kCredentialWrongDestination;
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
