#include "proto/policy/policy.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/http/message.h"
#include "proto/reader/units.h"

namespace nimbus {
namespace {

constexpr size_t kMaxRules = 1000;

HostSet ReadRequiredHosts(const Node& list) {
  HostSet hosts = ReadHosts(list.Required());
  if (hosts.patterns().empty()) list.Reject("name at least one host");
  return hosts;
}

// Left blank, these would read as their defaults, which permit more than whatever was meant.
void RefuseBlank(const Node& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (object && !object[key] && object.json()->contains(key)) {
      object[key].Reject("it has no value; give one, or leave the key out");
    }
  }
}

Rule ReadRule(const Node& node) {
  RefuseBlank(node.Keys({"hosts", "methods", "paths"}), {"paths"});
  Rule rule{.hosts = ReadRequiredHosts(node["hosts"])};
  for (const Node& item : node["methods"].Required().Items(32)) {
    std::string method(Trim(item.String()));
    std::ranges::transform(method, method.begin(), [](char c) { return c >= 'a' && c <= 'z' ? c - 32 : c; });
    if (!http::IsToken(method) || method == "*" || method == "CONNECT") {
      item.Reject(fmt::format("{} is not a method that a rule can permit, such as POST", Quoted(method)));
    }
    rule.methods.push_back(std::move(method));
  }
  if (rule.methods.empty()) node["methods"].Reject("name at least one method");
  for (const Node& item : node["paths"].Items(256)) {
    const std::string path = item.String();
    if (path.find_first_of("*?# ") != std::string::npos || !IsPlainPath(path)) {
      item.Reject(
          fmt::format("{} is not a plain path such as \"/v1/search\"; a path covers all that is below it, "
                      "and takes no wildcard or query",
                      Quoted(path)));
    }
    rule.paths.push_back(path);
  }
  if (node["paths"] && rule.paths.empty())
    node["paths"].Reject("name at least one path, or leave the key out for any");
  return rule;
}

}  // namespace

bool IsPlainPath(std::string_view path) {
  if (!path.starts_with('/') || path.find_first_of("\\;#") != std::string_view::npos) return false;
  const std::string lower = ToLower(path) + (path.ends_with('/') ? "" : "/");
  return std::ranges::none_of(std::array{"//", "/./", "/../", "%2e", "%2f", "%5c", "%25"},
                              [&](const char* part) { return lower.find(part) != std::string::npos; });
}

HostSet ReadHosts(const Node& list) {
  HostSet hosts;
  for (const Node& item : list.Items(kMaxHostsPerList)) {
    if (auto pattern = item.As(HostPattern::Parse)) hosts.Add(std::move(*pattern));
  }
  return hosts;
}

Policy ReadPolicy(const Node& object) {
  const Node egress = object["egress"];
  egress.Keys({"deniedHosts", "reads", "rules", "grants", "maxReadRequestBytes", "readBudgetBytesPerMinute"});
  RefuseBlank(egress, {"reads", "maxReadRequestBytes", "readBudgetBytesPerMinute"});
  Policy policy;
  policy.allowed_hosts = ReadHosts(object["allowedHosts"]);
  policy.denied_hosts = ReadHosts(egress["deniedHosts"]);
  policy.reads = egress["reads"].Bool(true);
  for (const Node& rule : egress["rules"].Items(kMaxRules)) policy.rules.push_back(ReadRule(rule));
  for (const Node& grant : egress["grants"].Items(kMaxRules)) {
    grant.Keys({"type", "hosts"})["type"].Required().Choice({"git-fetch"});
    policy.grants.push_back({ReadRequiredHosts(grant["hosts"])});
  }
  policy.max_read_request_bytes =
      egress["maxReadRequestBytes"].As(ParseQuantity).value_or(policy.max_read_request_bytes);
  policy.read_budget_bytes_per_minute = egress["readBudgetBytesPerMinute"].As(ParseQuantity);
  return policy;
}

Json ToJson(const Policy& policy) {
  Json egress = Json::object();
  egress["deniedHosts"] = policy.denied_hosts.ToStrings();
  egress["reads"] = policy.reads;
  egress["maxReadRequestBytes"] = policy.max_read_request_bytes;
  if (policy.read_budget_bytes_per_minute)
    egress["readBudgetBytesPerMinute"] = *policy.read_budget_bytes_per_minute;
  Json& rules = egress["rules"] = Json::array();
  for (const Rule& rule : policy.rules) {
    rules.push_back({{"hosts", rule.hosts.ToStrings()}, {"methods", rule.methods}});
    if (!rule.paths.empty()) rules.back()["paths"] = rule.paths;
  }
  Json& grants = egress["grants"] = Json::array();
  for (const Grant& grant : policy.grants) {
    grants.push_back({{"type", "git-fetch"}, {"hosts", grant.hosts.ToStrings()}});
  }
  return {{"allowedHosts", policy.allowed_hosts.ToStrings()}, {"egress", std::move(egress)}};
}

}  // namespace nimbus
