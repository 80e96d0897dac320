#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "controlplane/core/runtime.h"
#include "controlplane/store/store.h"

namespace nimbus {

JournalKey EventJournal(const std::string& sandbox);
JournalKey AuditJournal(const std::string& sandbox);
JournalKey LogJournal(const std::string& sandbox, const std::string& service);

// Copies a sandbox's events, logs and audit records into the store, where they outlive it. Calls block.
class Recorder {
 public:
  struct Drain {
    bool found_records = false;
    std::optional<int64_t> policy_version;  // In force, if the proxy has told it.
  };

  Recorder(Runtime& runtime, Store& store, uint64_t audit_limit)
      : runtime_(runtime), store_(store), audit_limit_(audit_limit) {}

  // Meanwhile the limit on each audit log is a small one.
  void set_short_of_room(bool is_short) { short_of_room_ = is_short; }

  // Adds an event of the control plane's own, and logs it.
  void Note(const std::string& sandbox, std::string_view state, const std::string& message);
  // The same, without waiting for the store.
  void NoteLater(const std::string& sandbox, std::string_view state, const std::string& message);

  Result<> CollectEvents(const std::string& sandbox, const DaemonClient& daemon);
  Result<> CollectLog(const std::string& sandbox, const DaemonClient& daemon, const std::string& service);
  // Beyond the limit it takes nothing, so the records wait in the
  // proxy, which stops all traffic once its spool is full.
  Result<Drain> CollectAudit(const std::string& sandbox, const ProxyClient& proxy);
  // From a closed proxy, whatever the limit.
  Result<> CollectLastAudit(const std::string& sandbox, const ProxyClient& proxy);
  // For a proxy that no longer answers. Fails only if the store does.
  Result<> SalvageAudit(const std::string& sandbox, Provider& provider);

  // Calls `stop`, and collects events and logs until sandboxd has exited.
  Result<> CollectShutdown(const std::string& sandbox, const DaemonClient& daemon, const Workload& workload,
                           const std::function<void()>& stop);

 private:
  Result<Drain> DrainAudit(const std::string& sandbox, const ProxyClient& proxy, bool last);
  Result<> KeepAudit(const std::string& sandbox, uint64_t offset, const std::string& lines, bool last);
  Result<> KeepEvents(const std::string& sandbox, const std::vector<daemon::Event>& events);
  Result<> KeepLog(const JournalKey& journal, const DaemonClient::LogPiece& piece);

  Runtime& runtime_;
  Store& store_;
  const uint64_t audit_limit_;
  std::atomic<bool> short_of_room_ = false;
  const std::unique_ptr<Lane> noting_ = runtime_.MakeLane(2, 4096);
};

}  // namespace nimbus
