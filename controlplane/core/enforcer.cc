#include "controlplane/core/enforcer.h"

#include "common/base/log.h"
#include "controlplane/core/verdicts.h"
#include "proto/reader/json_text.h"

namespace nimbus {
namespace {

constexpr size_t kParallelPushes = 16;

std::string NamespaceOwner(const std::string& name) { return "namespace/" + name + "/"; }
std::string ClaimOwner(const std::string& name_space, const std::string& key) {
  return "claim/" + name_space + "/" + key;
}

Result<Policy> PolicyOf(const WantedPolicy& wanted, const Revision& revision) {
  if (wanted.policy.empty()) return revision.spec.policy;
  return DecodePolicy(wanted.policy);
}

}  // namespace

Result<> Enforcer::SetPolicy(const SandboxRecord& record, const Policy& policy, const Actor& by) {
  TRY(store_.PutPolicy(record.id, EncodePolicy(policy), by));
  TRY(Within("the policy is stored but not yet in force; the server keeps trying", Push(record)));
  return {};
}

Result<> Enforcer::SetSecret(const std::string& name_space, const std::string& name,
                             const std::optional<Secret>& value, const Actor& by) {
  std::optional<std::string> ciphertext;
  if (value) {
    TRY_ASSIGN(const Namespaces::Shared revision, namespaces_.Current(name_space));
    TRY(CheckDeclared(revision->spec, name));
    ciphertext = keys_.Encrypt(*value, NamespaceOwner(name_space) + name);
  }
  TRY(store_.PutSecret(name_space, name, ciphertext, by));
  log::Info("namespace {}: secret {} was {}", name_space, name, value ? "set" : "deleted");

  // One that has no placement yet reads the secrets after it gets one.
  TRY_ASSIGN(const std::vector<SandboxRecord> records,
             store_.ListSandboxes({.name_space = name_space, .with_warm = true}));
  const auto push = [&](const SandboxRecord& record) -> Result<> {
    const Result<WorkloadValues> pushed = Push(record);
    if (pushed) return {};
    TRY_ASSIGN(const SandboxRecord now, store_.UpdateSandbox(record.id, [&](SandboxRecord& stored) {
      if (stored.warm()) BeginEnding(stored, {termination::kRetired, pushed.error().message});
    }));
    if (now.ending()) return {};
    return Fail(Error::kUnavailable,
                "the change is stored but not yet in force for {}; the server keeps trying: {}", now.key,
                pushed.error().message);
  };
  std::vector<Result<>> outcomes(records.size());
  {
    // Side by side, so that one silent proxy does not hold up a revocation at the others.
    Workers workers(kParallelPushes, records.size());
    for (size_t i = 0; i < records.size(); ++i) {
      if (records[i].placement) std::ignore = workers.Submit([&, i] { outcomes[i] = push(records[i]); });
    }
  }
  for (Result<>& outcome : outcomes) TRY(std::move(outcome));
  return {};
}

Result<Policy> Enforcer::GetPolicy(const SandboxRecord& record) {
  TRY_ASSIGN(const WantedPolicy wanted, store_.GetWantedPolicy(record.id));
  TRY_ASSIGN(const Namespaces::Shared revision, namespaces_.Get(record.revision_id));
  return PolicyOf(wanted, *revision);
}

Result<WorkloadValues> Enforcer::Push(const SandboxRecord& record) {
  TRY_ASSIGN(const WantedPolicy wanted, store_.GetWantedPolicy(record.id));
  TRY_ASSIGN(const Namespaces::Shared revision, namespaces_.Get(record.revision_id));
  TRY_ASSIGN(const Policy policy, PolicyOf(wanted, *revision));
  Secrets shared;
  for (const auto& [name, ciphertext] : wanted.shared) {
    TRY_ASSIGN(shared[name], keys_.Decrypt(ciphertext, NamespaceOwner(record.name_space) + name));
  }
  TRY_ASSIGN(const api::Claim claim, DecryptClaim(record.name_space, wanted));

  const SandboxLink link(record.id, *record.placement, keys_);
  WorkloadValues values{.claimed_env = claim.env};
  TRY_ASSIGN(values.shared, SealSecrets(revision->spec, shared, link.identity));
  TRY_ASSIGN(values.claimed, SealSecrets(revision->spec, claim.secrets, link.identity));
  if (record.enforced_version >= wanted.version) return values;
  CurrentSeals current = values.shared;
  for (const auto& [name, seal] : values.claimed) {
    if (seal) current[name] = seal;
  }
  const Result<> enforced = link.proxy.Enforce(wanted.version, policy, current);
  if (!enforced && enforced.error().kind != Error::kConflict) return Failure(enforced.error());
  if (!enforced) {
    // Usually another push came first. But a store that was restored from a backup can be behind its proxies.
    TRY_ASSIGN(const int64_t in_force, link.proxy.PolicyVersion());
    TRY_ASSIGN(const bool was_behind, store_.OvertakePolicyVersion(record.id, in_force));
    if (was_behind) return Push(record);
    if (in_force < wanted.version) return Fail(Error::kUnavailable, "{}", enforced.error().message);
  }
  TRY(store_.UpdateSandbox(record.id, [&](SandboxRecord& stored) {
    stored.enforced_version = std::max(stored.enforced_version, wanted.version);
  }));
  return values;
}

Result<std::string> Enforcer::EncryptClaim(const Namespace& spec, const std::string& key,
                                           const api::Claim& claim) const {
  for (const auto& [name, value] : claim.env) {
    if (!spec.credentials.contains(name)) continue;
    return Fail(Error::kInvalid, "envVars.{}: this is a credential; give it under secrets, to have it sealed",
                name);
  }
  for (const auto& [name, secret] : claim.secrets) TRY(CheckDeclared(spec, name));
  if (claim.env.empty() && claim.secrets.empty()) return "";
  return keys_.Encrypt(Secret(api::Encode({claim.env, claim.secrets})), ClaimOwner(spec.name, key));
}

Result<api::Claim> Enforcer::DecryptClaim(const std::string& name_space, const WantedPolicy& wanted) const {
  if (wanted.claim.empty()) return api::Claim();
  TRY_ASSIGN(const Secret text, keys_.Decrypt(wanted.claim, ClaimOwner(name_space, wanted.key)));
  return ReadJsonText(text.Reveal(), api::ReadClaim);
}

}  // namespace nimbus
