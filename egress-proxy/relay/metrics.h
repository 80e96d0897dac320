#pragma once

#include <array>
#include <memory>
#include <string>

#include "egress-proxy/audit/audit_record.h"

namespace prometheus {
class Counter;
class Registry;
}  // namespace prometheus

namespace nimbus::egress {

// No label holds a host or a sandbox: a workload could make those grow without end.
class Metrics {
 public:
  struct Levels {
    size_t client_connections;
    size_t origin_connections;
    size_t flows;
    uint64_t policy_version;
    bool audit_available;
    uint64_t leak_budget_bits;
    uint64_t leak_spent_bits;
    size_t known_texts;
  };

  Metrics();
  ~Metrics();

  void Count(const Outcome& outcome, size_t credentials);
  void CountFailedHandshake();
  void CountFailedReload();

  std::string Render(const Levels& levels);

 private:
  std::unique_ptr<prometheus::Registry> registry_;
  std::array<prometheus::Counter*, kReasonCount> decisions_{};
  prometheus::Counter* bytes_out_;
  prometheus::Counter* bytes_in_;
  prometheus::Counter* swaps_;
  prometheus::Counter* failed_handshakes_;
  prometheus::Counter* failed_reloads_;
};

}  // namespace nimbus::egress
