#include "sandboxd/api/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include "common/base/metrics.h"

namespace nimbus::sandboxd {
namespace {

using daemon::Stats;

constexpr double kMicro = 1e-6;

struct Figure {
  const char* name;
  const char* help;
  uint64_t Stats::*value;
  double scale = 1;
};

constexpr Figure kFigures[] = {
    {"cpu_seconds_total", "CPU time used.", &Stats::cpu_micros, kMicro},
    {"cpu_limit_cores", "The CPU limit; 0 for none.", &Stats::cpu_limit_millicores, 1e-3},
    {"cpu_throttled_periods_total", "Periods in which the CPU limit was hit.", &Stats::cpu_throttled_periods},
    {"cpu_throttled_seconds_total", "Time held back by the CPU limit.", &Stats::cpu_throttled_micros, kMicro},
    {"memory_bytes", "Memory in use, without inactive file cache.", &Stats::memory_bytes},
    {"memory_peak_bytes", "The most memory ever charged.", &Stats::memory_peak_bytes},
    {"memory_limit_bytes", "The memory limit; 0 for none.", &Stats::memory_limit_bytes},
    {"oom_kills_total", "Processes killed for memory.", &Stats::oom_kills},
    {"pids", "Processes and threads.", &Stats::pids},
    {"pids_limit", "The limit on processes and threads; 0 for none.", &Stats::pids_limit},
    {"pids_refused_total", "Forks refused at the pids limit.", &Stats::pids_refused},
    {"disk_used_bytes", "Space used on the root file system.", &Stats::disk_used_bytes},
    {"disk_total_bytes", "Space used and available on the root file system.", &Stats::disk_total_bytes},
    {"network_received_bytes_total", "Bytes received, loopback included.", &Stats::network_received_bytes},
    {"network_sent_bytes_total", "Bytes sent, loopback included.", &Stats::network_sent_bytes},
};

}  // namespace

std::string RenderSandboxMetrics(const Stats& stats, const daemon::Status& status) {
  prometheus::Registry registry;
  const auto add = [&](std::string_view suffix, const char* help, double value,
                       const prometheus::Labels& labels = {}) {
    const std::string name = fmt::format("sandboxd_{}", suffix);
    if (name.ends_with("_total")) {
      prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(value);
    } else {
      prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Increment(value);
    }
  };
  for (const Figure& figure : kFigures) {
    add(figure.name, figure.help, static_cast<double>(stats.*figure.value) * figure.scale);
  }
  add("workload_ready", "1 while the workload is ready.",
      status.state == daemon::Status::State::kReady ? 1 : 0);
  for (const daemon::ServiceStatus& service : status.services) {
    const prometheus::Labels labels = {{"service", service.name}};
    add("service_up", "1 while it is running.",
        service.state == daemon::ServiceStatus::State::kRunning ? 1 : 0, labels);
    add("service_restarts_total", "Restarts.", service.restarts, labels);
  }
  for (const daemon::TreeUsage& tree : stats.trees) {
    const auto memory = static_cast<double>(tree.memory_bytes);
    if (tree.service.empty()) {
      add("commands", "Commands that have processes.", 1);
      add("commands_memory_bytes", "Resident memory of all commands.", memory);
      continue;
    }
    const prometheus::Labels labels = {{"service", tree.service}};
    add("service_cpu_seconds_total", "CPU time of the present run.",
        static_cast<double>(tree.cpu_micros) * kMicro, labels);
    add("service_memory_bytes", "Resident memory.", memory, labels);
  }
  return RenderMetrics(registry);
}

}  // namespace nimbus::sandboxd
