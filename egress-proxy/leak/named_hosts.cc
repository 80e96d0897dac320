#include "egress-proxy/leak/named_hosts.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "egress-proxy/limits.h"

// The file is a line that names its format, a line for each pattern, and an empty line.

namespace nimbus::egress {
namespace {

constexpr std::string_view kNamedHostsFormat = "nimbus egress-proxy named hosts 1";

}  // namespace

NamedHosts::NamedHosts(std::string path, bool must_exist) : path_(std::move(path)) {
  const Result<> loaded = must_exist ? Load() : Result<>();
  whole_ = loaded.has_value();
  if (!loaded) log::Warning("no links will be learned: {}", loaded.error().message);
}

Result<> NamedHosts::Load() {
  TRY_ASSIGN(const std::string text, ReadFile(path_, 260 * kMaxNamedHosts));
  const auto [format, lines] = Cut(text, '\n');
  if (format != kNamedHostsFormat || !text.ends_with("\n\n"))
    return Fail(Error::kInvalid, "cannot load {}: it is damaged, or from a newer version", path_);
  for (const std::string_view line : Split(Trim(lines), '\n')) {
    TRY_ASSIGN(HostPattern pattern, Within("cannot load " + path_, HostPattern::Parse(line)));
    hosts_.Add(std::move(pattern));
  }
  return {};
}

void NamedHosts::AddAll(const HostSet& hosts) {
  for (HostPattern pattern : hosts.patterns()) {
    pattern.port = 0;
    if (!hosts_.Contains(pattern)) hosts_.Add(std::move(pattern));
  }
}

Result<> NamedHosts::Save() const {
  if (hosts_.patterns().size() > kMaxNamedHosts)
    return Fail(Error::kExhausted, "the policies have named over {} hosts", kMaxNamedHosts);
  const std::string text = fmt::format("{}\n{}\n\n", kNamedHostsFormat, Join(hosts_.ToStrings(), "\n"));
  return WriteFile(path_, text, 0600, Survives::kPowerLoss);
}

void NamedHosts::Add(const Policy& policy) {
  if (!whole_) return;
  const size_t before = hosts_.patterns().size();
  AddAll(policy.allowed_hosts);
  AddAll(policy.read_hosts);
  AddAll(policy.require_credential);
  for (const Rule& rule : policy.rules) AddAll(rule.hosts);
  for (const Grant& grant : policy.grants) AddAll(grant.hosts);
  if (hosts_.patterns().size() == before && Exists(path_)) return;
  const Result<> saved = Save();
  if (saved) return;
  // A restart must find no list rather than one that lacks a host.
  log::Warning("no links will be learned: {}", saved.error().message);
  whole_ = false;
  hosts_ = {};
  std::ignore = RemoveTree(path_);
}

}  // namespace nimbus::egress
