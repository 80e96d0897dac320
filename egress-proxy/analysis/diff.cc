#include "egress-proxy/analysis/diff.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/base/text.h"
#include "egress-proxy/judge/judge.h"

namespace nimbus::egress {
namespace {

// The first rule for each method and path, the path without a last slash.
using RuleIndex = std::map<std::pair<std::string, std::string>, size_t>;

// The hosts and ports that no more specific pattern names.
struct Place {
  std::string label;
  HostName host;  // One of them.
  uint16_t port;
  std::array<RuleIndex, 2> rules;                       // Of each side, that name it.
  std::set<std::pair<std::string, std::string>> ruled;  // Their methods and paths, as written.
};

// The requests that no rule tells from this one.
struct Probe {
  std::string label;
  std::string method;
  std::string path = "/";
  std::string remark;  // What its method and URL do not show.
  bool body = false;
  bool upgrade = false;
  bool git_fetch = false;
  uint64_t head_bytes = 0;
  uint64_t budget_used = 0;
};

std::set<std::string> FieldsOf(const CredentialScope& scope) {
  std::set<std::string> fields;
  for (const std::string& header : scope.headers) fields.insert("the header " + ToLower(header));
  for (const std::string& parameter : scope.query) fields.insert("the parameter " + parameter);
  return fields;
}

// Each probe would otherwise be tried against every rule, and there is a probe for each rule.
RuleRange CoveringRule(const RuleIndex& index, const Probe& probe) {
  for (std::string path = probe.path;; path.erase(path.rfind('/'))) {
    if (const auto found = index.find({probe.method, path}); found != index.end())
      return {found->second, found->second + 1};
    if (path.find('/') == std::string::npos) return {0, 0};
  }
}

// The patterns that can match `host`, without their ports.
std::vector<std::string> LabelsOf(const HostName& host) {
  std::vector<std::string> labels = {host.Bracketed()};
  for (std::string_view rest = Cut(host.text(), '.').second; !rest.empty(); rest = Cut(rest, '.').second)
    labels.push_back("*." + std::string(rest));
  return labels;
}

class Differ {
 public:
  Differ(const Namespace& before, const Namespace& after) : sides_{&before, &after} {
    for (size_t number = 0; number < sides_.size(); ++number) {
      const Namespace* side = sides_[number];
      const Policy& policy = side->policy;
      Collect(policy.allowed_hosts);
      Collect(policy.denied_hosts);
      for (size_t i = 0; i < policy.rules.size(); ++i) {
        for (const std::string& label : Collect(policy.rules[i].hosts)) rules_[label].emplace(number, i);
      }
      for (const Grant& grant : policy.grants) Collect(grant.hosts);
      for (const auto& [name, scope] : side->credentials) {
        Collect(scope.hosts);
        credentials_.insert(name);
      }
    }
  }

  std::vector<Change> Run() {
    const Place elsewhere = WithRules({"any other host", Unnamed("example"), 443});
    Compare(elsewhere, nullptr);
    for (const auto& [label, pattern] : names_) {
      const Place place = WithRules(AnyPort(label, pattern));
      const HostPattern* above = Enclosing(pattern);
      const Place parent = above != nullptr ? WithRules(AnyPort("", *above)) : elsewhere;
      Compare(place, &parent);
      for (const uint16_t port : PortsOf(place.host)) {
        Compare(WithRules({fmt::format("{}:{}", label, port), place.host, port}), &place);
      }
    }
    for (const auto& [name, scope] : sides_[0]->credentials) {
      const auto later = sides_[1]->credentials.find(name);
      if (later != sides_[1]->credentials.end()) CompareFields(name, scope, later->second);
    }
    std::ranges::stable_sort(changes_, std::greater(), &Change::opens);
    return std::move(changes_);
  }

 private:
  // Gives the labels of its patterns.
  std::vector<std::string> Collect(const HostSet& set) {
    std::vector<std::string> labels;
    for (HostPattern pattern : set.patterns()) {
      const uint16_t port = std::exchange(pattern.port, 0);
      const std::string& label = labels.emplace_back(pattern.ToString());
      names_.emplace(label, pattern);
      if (port != 0) ports_[label].insert(port);
    }
    return labels;
  }

  Place WithRules(Place place) const {
    for (const std::string& label : LabelsOf(place.host)) {
      const auto found = rules_.find(label);
      if (found == rules_.end()) continue;
      for (const auto& [side, index] : found->second) AddRule(place, side, index);
    }
    return place;
  }

  void AddRule(Place& place, size_t side, size_t index) const {
    const Rule& rule = sides_[side]->policy.rules[index];
    if (!rule.hosts.Find(place.host, place.port)) return;
    for (const std::string& method : rule.methods) {
      for (std::string path : rule.paths.empty() ? std::vector<std::string>{"/"} : rule.paths) {
        place.ruled.emplace(method, path);
        if (path.ends_with('/')) path.pop_back();
        place.rules[side].emplace(std::pair(method, path), index);
      }
    }
  }

  // A name just below `domain` that no pattern has.
  HostName Unnamed(const std::string& domain) const {
    std::string name = "any." + domain;
    for (int number = 2; names_.contains(name); ++number) name = fmt::format("any{}.{}", number, domain);
    return HostName::Parse(name).value_or(*HostName::Parse(domain));
  }

  std::set<uint16_t> PortsOf(const HostName& host) const {
    std::set<uint16_t> ports;
    for (const std::string& label : LabelsOf(host)) {
      const auto found = ports_.find(label);
      if (found != ports_.end()) ports.insert(found->second.begin(), found->second.end());
    }
    return ports;
  }

  Place AnyPort(const std::string& label, const HostPattern& pattern) const {
    Place place{label, pattern.wildcard ? Unnamed(pattern.host.text()) : pattern.host, 443};
    for (const std::set<uint16_t> named = PortsOf(place.host); named.contains(place.port);) {
      place.port = place.port == 443 ? 8443 : place.port + 1;
    }
    return place;
  }

  const HostPattern* Enclosing(const HostPattern& pattern) const {
    for (auto rest = Cut(pattern.host.text(), '.').second; !rest.empty(); rest = Cut(rest, '.').second) {
      if (const auto found = names_.find("*." + std::string(rest)); found != names_.end())
        return &found->second;
    }
    return nullptr;
  }

  std::vector<Probe> NarrowProbes(const Place& place) const {
    const Policy& a = sides_[0]->policy;
    const Policy& b = sides_[1]->policy;
    std::vector<Probe> probes = {{.label = "git fetches from",
                                  .method = "POST",
                                  .path = "/any.git/git-upload-pack",
                                  .body = true,
                                  .git_fetch = true}};
    const uint64_t cap = std::min(a.max_read_request_bytes, b.max_read_request_bytes);
    const uint64_t budget = std::min(a.read_budget_bytes_per_minute.value_or(UINT64_MAX),
                                     b.read_budget_bytes_per_minute.value_or(UINT64_MAX));
    if (a.max_read_request_bytes != b.max_read_request_bytes) {
      probes.push_back({.label = fmt::format("reads of over {} bytes from", cap),
                        .method = "GET",
                        .remark = fmt::format("with a head of {} bytes", cap + 1),
                        .head_bytes = cap + 1});
    }
    if (a.read_budget_bytes_per_minute != b.read_budget_bytes_per_minute) {
      probes.push_back({.label = fmt::format("reads beyond {} bytes a minute from", budget),
                        .method = "GET",
                        .remark = "once that much is spent",
                        .head_bytes = 1,
                        .budget_used = budget});
    }
    for (const auto& [method, path] : place.ruled) {
      const std::string what =
          fmt::format("{} {}", method, path == "/" ? "on any path" : path + " and below");
      if (IsReadMethod(method)) probes.push_back({what + " at", method, path});
      probes.push_back({what + (IsReadMethod(method) ? ", with a body, at" : " at"), method, path,
                        IsReadMethod(method) ? "with a body" : "", /*body=*/true});
    }
    return probes;
  }

  std::array<Reason, 2> Reasons(const Place& place, const Probe& probe) const {
    const RequestFacts facts{place.host,    place.port, probe.method,    probe.path,      probe.body,
                             probe.upgrade, false,      probe.git_fetch, probe.head_bytes};
    return {Judge(sides_[0]->policy, facts, probe.budget_used, CoveringRule(place.rules[0], probe)).reason,
            Judge(sides_[1]->policy, facts, probe.budget_used, CoveringRule(place.rules[1], probe)).reason};
  }

  // 1 if it opens, -1 if it closes.
  int Direction(const Place& place, const Probe& probe) const {
    const auto [before, after] = Reasons(place, probe);
    return static_cast<int>(Permits(after)) - static_cast<int>(Permits(before));
  }

  int CredentialDirection(const Place& place, const std::string& name) const {
    const auto reaches = [&](const Namespace* side) {
      const auto found = side->credentials.find(name);
      return found != side->credentials.end() && found->second.hosts.Find(place.host, place.port) ? 1 : 0;
    };
    return reaches(sides_[1]) - reaches(sides_[0]);
  }

  static std::string Example(const Place& place, const Probe& probe) {
    const bool raw = probe.method.empty();
    const std::string port =
        raw || (place.port != 443 && place.port != 80) ? fmt::format(":{}", place.port) : "";
    if (raw) return fmt::format("TCP tcp://{}{}", place.host.Bracketed(), port);
    return fmt::format("{} {}{}://{}{}{}{}{}", probe.method, probe.upgrade ? "ws" : "http",
                       place.port == 80 ? "" : "s", place.host.Bracketed(), port, probe.path,
                       probe.remark.empty() ? "" : " ", probe.remark);
  }

  void Add(const Place& place, const Probe& probe, const Place* parent) {
    const int direction = Direction(place, probe);
    if (direction == 0 || (parent != nullptr && direction == Direction(*parent, probe))) return;
    const auto [before, after] = Reasons(place, probe);
    changes_.push_back({direction > 0, probe.label + " " + place.label, Example(place, probe),
                        std::string(NameOf(before)), std::string(NameOf(after))});
  }

  void Compare(const Place& place, const Place* parent) {
    // Only allowedHosts permits an upgrade, so that stands for all that no rule or grant does.
    const Probe upgrade{.method = "GET", .upgrade = true};
    Probe write{.label = "any write to", .method = "POST", .body = true};
    const int writes = Direction(place, upgrade);
    if (Direction(place, write) != writes && writes != 0) {
      write = {.label = "any write to", .method = "GET", .upgrade = true};
    }
    if (writes != 0)
      Add(place, write, parent != nullptr && Direction(*parent, upgrade) == writes ? parent : nullptr);
    Probe read{.label = "reads from", .method = "GET"};
    const int reads = Direction(place, read);
    Add(place, read, parent);
    Add(place, {.label = "other protocols than HTTP to"}, parent);
    for (const Probe& probe : NarrowProbes(place)) {
      const bool plain_read = IsReadMethod(probe.method) && !probe.body;
      const int direction = Direction(place, probe);
      if (direction != writes && !(plain_read && direction == reads)) Add(place, probe, parent);
    }
    for (const std::string& name : credentials_) {
      const int direction = CredentialDirection(place, name);
      if (direction == 0 || (parent != nullptr && direction == CredentialDirection(*parent, name))) continue;
      read.remark = "with $" + name;
      const std::string refused(NameOf(Reason::kCredentialWrongDestination));
      changes_.push_back({direction > 0, fmt::format("the credential {} to {}", name, place.label),
                          Example(place, read), direction > 0 ? refused : "sent",
                          direction > 0 ? "sent" : refused});
    }
  }

  // Where in a request the real value is put. A host may log or publish one field and not another.
  void CompareFields(const std::string& name, const CredentialScope& before, const CredentialScope& after) {
    for (const bool opens : {true, false}) {
      const CredentialScope& scope = opens ? after : before;
      const std::set<std::string> others = FieldsOf(opens ? before : after);
      const HostPattern& host = scope.hosts.patterns().front();
      Place place = AnyPort("", host);
      if (host.port != 0) place.port = host.port;
      for (const std::string& field : FieldsOf(scope)) {
        if (others.contains(field)) continue;
        changes_.push_back({opens, fmt::format("the credential {} in {}", name, field),
                            Example(place, {.method = "GET", .remark = fmt::format("with ${} there", name)}),
                            opens ? "not sent" : "sent", opens ? "sent" : "not sent"});
      }
    }
  }

  std::array<const Namespace*, 2> sides_;
  std::map<std::string, HostPattern> names_;  // Each pattern of either side, without its port.
  std::map<std::string, std::set<uint16_t>> ports_;
  std::map<std::string, std::set<std::pair<size_t, size_t>>> rules_;  // The side and index of each.
  std::set<std::string> credentials_;
  std::vector<Change> changes_;
};

}  // namespace

std::vector<Change> Diff(const Namespace& before, const Namespace& after) {
  return Differ(before, after).Run();
}

}  // namespace nimbus::egress
