#include "controlplane/simulator/scenario.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/decisions/settings.h"
#include "controlplane/decisions/sizing.h"
#include "proto/reader/document.h"
#include "proto/reader/units.h"

namespace nimbus::simulator {
namespace {

namespace fs = std::filesystem;
using Seconds = std::chrono::duration<double>;

constexpr Duration kLongest = std::chrono::hours(24);
constexpr double kMaxSandboxes = 5e6;
constexpr double kMaxSandboxHours = 1e6;
constexpr size_t kMaxIncidents = 100;

double Number(const Node& node, double least, double most, double fallback) {
  if (!node) return fallback;
  const Result<double> number = ParseNumber(node.String(), least, most);
  if (!number) node.Reject(number.error().message);
  return number.value_or(fallback);
}

Duration Time(const Node& node, Duration least, Duration fallback) {
  const Duration time = node.As(ParseDuration).value_or(fallback);
  if (time >= least && time <= kLongest) return time;
  node.Reject(fmt::format("it must be from {} to {}", FormatDuration(least), FormatDuration(kLongest)));
  return least;
}

ProviderModel ReadProvider(const Node& node) {
  node.Keys({"name", "weight", "createsPerSecond", "maxStarting", "slowAfter", "median", "p99", "timeout",
             "failureRate", "lostReplyRate", "deathsPerHour", "silencesPerHour"});
  ProviderModel model{.name = node["name"].Required().String()};
  for (const char* key : {"weight", "createsPerSecond", "maxStarting", "slowAfter"}) {
    if (!node[key]) continue;
    if (const Result<bool> set = SetRouting(key, node[key].String(), model.routing); !set)
      node[key].Reject(set.error().message);
  }
  const double tail = Seconds(model.p99) / model.median;
  model.median = Time(node["median"], Duration(1), model.median);
  model.p99 =
      Time(node["p99"], model.median, std::min(std::chrono::ceil<Duration>(model.median * tail), kLongest));
  model.timeout = Time(node["timeout"], Duration(1), model.timeout);
  model.failure_rate = Number(node["failureRate"], 0, 1, model.failure_rate);
  model.lost_reply_rate = Number(node["lostReplyRate"], 0, 1, 0);
  model.deaths_per_hour = Number(node["deathsPerHour"], 0, 60, 0);
  model.silences_per_hour = Number(node["silencesPerHour"], 0, 60, 0);
  return model;
}

// All of them if it names none.
ProviderSet ReadProviderSet(const Node& list, const std::vector<ProviderModel>& providers) {
  ProviderSet set;
  for (const Node& item : list.Items(kMaxProviders)) {
    const auto found = std::find_if(providers.begin(), providers.end(),
                                    [&](const ProviderModel& model) { return model.name == item.String(); });
    if (found == providers.end()) {
      item.Reject(fmt::format("there is no provider {}", Quoted(item.String())));
    } else {
      set.set(found - providers.begin());
    }
  }
  return set.any() ? set : set.set();
}

Incident ReadIncident(const Node& node, const Scenario& scenario) {
  Incident incident{.kind = static_cast<Incident::Kind>(
                        node["type"].Required().Choice({"demand", "deploy", "ageOut", "outage", "degrade"})),
                    .at = Time(node["at"].Required(), {}, {})};
  switch (incident.kind) {
    case Incident::kDemand:
      node.Keys({"type", "at", "for", "factor"});
      incident.factor = Number(node["factor"].Required(), 0, 1000, 1);
      break;
    case Incident::kAgeOut:
      if (!scenario.pool.max_age) node.Reject("ageOut needs warmPool.maxAge");
      [[fallthrough]];
    case Incident::kDeploy:
      node.Keys({"type", "at"});
      break;
    case Incident::kOutage:
      node.Keys({"type", "at", "for", "providers"});
      break;
    case Incident::kDegrade:
      node.Keys({"type", "at", "for", "providers", "slowdown", "failureRate"});
      incident.factor = Number(node["slowdown"], 1, 1000, 1);
      if (node["failureRate"]) incident.failure_rate = Number(node["failureRate"], 0, 1, 0);
  }
  if (incident.kind != Incident::kDeploy && incident.kind != Incident::kAgeOut)
    incident.lasts = Time(node["for"].Required(), Duration(1), Duration(1));
  incident.providers = ReadProviderSet(node["providers"], scenario.providers);
  if (incident.at + incident.lasts > scenario.duration) node.Reject("it goes beyond the scenario's duration");
  return incident;
}

void ReadPool(const Node& root, Scenario& scenario) {
  if (const Node pool = root["warmPool"]) {
    const Result<Namespace> spec = ParseNamespace({{"name", "simulated"}, {"warmPool", *pool.json()}});
    if (spec) scenario.pool = spec->warm_pool.value();
    if (!spec) root.Reject(spec.error().message);
  }
  const auto one_minute = static_cast<int>(std::ceil(60 * scenario.claims_per_second));
  scenario.fixed_size = static_cast<int>(root["fixedSize"].Integer(
      0, 100000, std::clamp(one_minute, scenario.pool.min_size, scenario.pool.max_size)));
}

Scenario ReadScenario(const Node& root) {
  root.Required().Keys({"format", "name", "description", "warmUp", "duration", "claimsPerSecond", "hold",
                        "warmPool", "fixedSize", "providers", "events"});
  root["format"].Integer(1, 1, 1);
  Scenario scenario{.name = root["name"].String(), .description = root["description"].String()};
  scenario.warm_up = Time(root["warmUp"], {}, scenario.warm_up);
  scenario.duration = Time(root["duration"], std::chrono::seconds(1), scenario.duration);
  scenario.claims_per_second = Number(root["claimsPerSecond"], 0.001, 10000, scenario.claims_per_second);
  scenario.hold = Time(root["hold"], Duration(1), scenario.hold);
  ReadPool(root, scenario);

  std::set<std::string> names;
  for (const Node& node : root["providers"].Items(kMaxProviders)) {
    scenario.providers.push_back(ReadProvider(node));
    if (!names.insert(scenario.providers.back().name).second)
      node["name"].Reject("another provider has this name");
  }
  if (!root["providers"]) scenario.providers = {{"a"}, {"b"}, {"c"}};
  if (scenario.providers.empty()) root["providers"].Reject("name at least one");

  for (const Node& node : root["events"].Items(kMaxIncidents))
    scenario.incidents.push_back(ReadIncident(node, scenario));
  if (const Result<> fits = CheckSize(scenario); !fits) root.Reject(fits.error().message);
  return scenario;
}

}  // namespace

// An estimate, which keeps a run within minutes and a gigabyte.
Result<> CheckSize(const Scenario& scenario) {
  const Seconds time = scenario.warm_up + scenario.duration;
  Seconds busy = time;
  for (const Incident& incident : scenario.incidents) {
    if (incident.kind == Incident::kDemand) busy += incident.factor * incident.lasts;
  }
  const double claims = busy.count() * scenario.claims_per_second;
  const double pool = std::max<double>(
      scenario.fixed_size, std::clamp<double>(claims * (scenario.pool.cover / time), scenario.pool.min_size,
                                              scenario.pool.max_size));
  const double sandboxes = claims + (scenario.pool.max_age ? pool * (time / *scenario.pool.max_age) : 0);
  const double hours =
      (claims * std::min<Seconds>(scenario.hold, time) + pool * time) / std::chrono::hours(1);
  if (sandboxes > kMaxSandboxes || hours > kMaxSandboxHours) {
    return Fail(Error::kInvalid,
                "that makes about {:.0f} sandboxes and {:.0f} sandbox-hours; the most are {:.0f} and {:.0f}",
                sandboxes, hours, kMaxSandboxes, kMaxSandboxHours);
  }
  return {};
}

Result<Scenario> LoadScenario(const std::string& name, const std::string& shipped) {
  std::error_code error;
  std::string path = name;
  if (IsName(name) && !fs::is_regular_file(name, error)) {
    std::set<std::string> names;
    for (const std::string& file : ListNames(shipped).value_or(std::vector<std::string>()))
      names.insert(fs::path(file).stem());
    if (!names.contains(name)) {
      return Fail(Error::kInvalid, "there is no scenario {}; give a file, or one of {}", Quoted(name),
                  Join({names.begin(), names.end()}, ", "));
    }
    path = fmt::format("{}/{}.yaml", shipped, name);
  }
  TRY_ASSIGN(Scenario scenario,
             Within("cannot load " + path, LoadDocument(path).and_then([](const Json& document) {
               return ReadJson(document, ReadScenario);
             })));
  if (scenario.name.empty()) scenario.name = fs::path(path).stem();
  return scenario;
}

}  // namespace nimbus::simulator
