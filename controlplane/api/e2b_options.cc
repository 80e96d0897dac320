#include "controlplane/api/e2b_options.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::e2b {
namespace {

constexpr Duration kDefaultTimeout = std::chrono::minutes(5);
constexpr std::string_view kAllTraffic = "0.0.0.0/0";
constexpr size_t kMaxHosts = 1024;
constexpr size_t kMaxOptions = 64;

void RefuseOthers(const Node& object, std::initializer_list<std::string_view> known) {
  for (const auto& [name, node] : object.Entries(kMaxOptions)) {
    if (node && std::find(known.begin(), known.end(), name) == known.end())
      node.Reject("Nimbus does not support this option");
  }
}

void RefuseUnless(bool value, const Node& option, std::string_view why) {
  if (option.Bool(value) != value) option.Reject(why);
}

void ReadLists(const Node& object, Network& network) {
  for (const Node& item : object["allowOut"].Items(kMaxHosts)) {
    if (std::optional<HostPattern> host = item.As(HostPattern::Parse)) network.allowed.Add(std::move(*host));
  }
  for (const Node& item : object["denyOut"].Items(kMaxHosts)) {
    if (item.String() == kAllTraffic) {
      network.deny_all = true;
    } else if (Cidr::Parse(item.String())) {
      item.Reject("Nimbus judges names, so it cannot deny an address or a range other than 0.0.0.0/0");
    } else if (std::optional<HostPattern> host = item.As(HostPattern::Parse)) {
      network.denied.Add(std::move(*host));
    }
  }
}

// The ports must be the same, since an entry that names one also opens it to protocols other than HTTP.
bool Covers(const HostPattern& wide, const HostPattern& narrow) {
  if (wide.port != narrow.port) return false;
  if (wide.host == narrow.host) return wide.wildcard == narrow.wildcard;
  return wide.wildcard && narrow.host.text().ends_with("." + wide.host.text());
}

}  // namespace

CreateRequest ReadCreateRequest(const Node& body) {
  RefuseOthers(body, {"templateID", "timeout", "metadata", "envVars", "network", "allow_internet_access",
                      "autoPause", "autoResume", "secure"});
  RefuseUnless(false, body["autoPause"], "Nimbus does not support pausing");
  RefuseUnless(false, body["autoResume"]["enabled"], "Nimbus does not support pausing");
  RefuseUnless(true, body["secure"], "a sandbox always needs its access token");
  const Node network = body["network"];
  RefuseOthers(network, {"allowOut", "denyOut", "allowPublicTraffic"});
  RefuseUnless(false, network["allowPublicTraffic"], "a preview always needs a token");

  CreateRequest request{.name_space = body["templateID"].Required().String(),
                        .claim = {.env = ReadEnvironment(body["envVars"]),
                                  .labels = api::ReadLabels(body["metadata"]),
                                  .ttl = ReadTimeout(body).value_or(kDefaultTimeout)},
                        .network = {.deny_all = !body["allow_internet_access"].Bool(true)}};
  ReadLists(network, request.network);
  return request;
}

Network ReadNetworkUpdate(const Node& body) {
  RefuseOthers(body, {"allowOut", "denyOut", "allow_internet_access"});
  Network network{.deny_all = !body["allow_internet_access"].Bool(true)};
  ReadLists(body, network);
  return network;
}

std::optional<Duration> ReadTimeout(const Node& body) {
  if (!body["timeout"]) return std::nullopt;
  return std::chrono::seconds(body["timeout"].Integer(0, api::kMaxTtl / std::chrono::seconds(1)));
}

Result<Policy> Narrow(Policy policy, const Network& network) {
  const std::vector<HostPattern>& trusted = policy.allowed_hosts.patterns();
  for (const HostPattern& wanted : network.allowed.patterns()) {
    if (std::any_of(trusted.begin(), trusted.end(),
                    [&](const HostPattern& host) { return Covers(host, wanted); }))
      continue;
    return Fail(Error::kInvalid,
                "allowOut: {} is not in the namespace's allowedHosts, and this option can only narrow them",
                Quoted(wanted.ToString()));
  }
  for (const HostPattern& host : network.denied.patterns()) policy.denied_hosts.Add(host);
  if (network.deny_all) {
    policy.allowed_hosts = network.allowed;
    policy.reads = false;
    policy.read_hosts = {};
    policy.rules.clear();
    policy.grants.clear();
  }
  return policy;
}

std::optional<std::string_view> UnsupportedFeature(std::string_view path) {
  constexpr std::pair<std::string_view, std::string_view> kFeatures[] = {
      {"pause", "pausing"},
      {"resume", "pausing"},
      {"fork", "forking"},
      {"snapshots", "snapshots"},
      {"volumes", "volumes"},
      {"secrets", "E2B's secrets; use `nimbus secret set`"},
      {"templates", "template builds; apply a namespace, and give its name as the template"}};
  if (path.starts_with("/v1/")) return std::nullopt;
  for (const std::string_view segment : Split(path, '/')) {
    for (const auto& [word, feature] : kFeatures) {
      if (segment == word) return feature;
    }
  }
  return std::nullopt;
}

}  // namespace nimbus::e2b
