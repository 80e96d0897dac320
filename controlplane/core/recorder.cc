#include "controlplane/core/recorder.h"

#include "common/base/json.h"
#include "common/base/log.h"

namespace nimbus {
namespace {

constexpr uint64_t kKeptEventBytes = 1 << 20;
constexpr uint64_t kKeptLogBytes = 1 << 20;
constexpr uint64_t kSmallAuditBytes = 1 << 20;

// `source` is ours to say, so that a workload which has taken sandboxd over cannot speak as the control
// plane.
std::string EventLine(Json event, std::string_view source) {
  event.erase("seq");
  event["source"] = source;
  return DumpJson(event) + "\n";
}

// A conflict means that another thread or replica has just kept some of the same, so the rest is smaller each
// time.
Result<> RepeatOnConflict(const std::function<Result<>()>& keep) {
  constexpr int kMostAttempts = 32;
  for (int attempt = 1;; ++attempt) {
    Result<> kept = keep();
    if (kept || kept.error().kind != Error::kConflict || attempt == kMostAttempts) return kept;
  }
}

}  // namespace

JournalKey EventJournal(const std::string& sandbox) { return {sandbox, "events"}; }
JournalKey AuditJournal(const std::string& sandbox) { return {sandbox, "audit"}; }
JournalKey LogJournal(const std::string& sandbox, const std::string& service) {
  return {sandbox, "log/" + service};
}

void Recorder::Note(const std::string& sandbox, std::string_view state, const std::string& message) {
  log::Info("sandbox {}: {}", sandbox, message);
  const Json event = {
      {"time", FormatTime(runtime_.Now())}, {"type", "sandbox"}, {"state", state}, {"message", message}};
  const Result<> kept = store_.Append(
      EventJournal(sandbox), {.bytes = EventLine(event, "controlplane"), .keep_bytes = kKeptEventBytes});
  if (!kept) log::Warning("cannot record an event of sandbox {}: {}", sandbox, kept.error().message);
}

void Recorder::NoteLater(const std::string& sandbox, std::string_view state, const std::string& message) {
  const auto note = [this, sandbox, state = std::string(state), message] { Note(sandbox, state, message); };
  if (!noting_->Submit(note)) note();
}

Result<> Recorder::CollectEvents(const std::string& sandbox, const DaemonClient& daemon) {
  TRY_ASSIGN(const JournalPosition position, store_.Position(EventJournal(sandbox)));
  TRY_ASSIGN(const std::vector<daemon::Event> events, daemon.Events(position.cursor));
  return RepeatOnConflict([&] { return KeepEvents(sandbox, events); });
}

Result<> Recorder::CollectLog(const std::string& sandbox, const DaemonClient& daemon,
                              const std::string& service) {
  const JournalKey journal = LogJournal(sandbox, service);
  TRY_ASSIGN(const JournalPosition position, store_.Position(journal));
  TRY_ASSIGN(const DaemonClient::LogPiece piece, daemon.Logs(service, position.cursor));
  return RepeatOnConflict([&] { return KeepLog(journal, piece); });
}

Result<Recorder::Drain> Recorder::CollectAudit(const std::string& sandbox, const ProxyClient& proxy) {
  return DrainAudit(sandbox, proxy, /*last=*/false);
}

Result<> Recorder::CollectLastAudit(const std::string& sandbox, const ProxyClient& proxy) {
  TRY(DrainAudit(sandbox, proxy, /*last=*/true));
  return {};
}

Result<Recorder::Drain> Recorder::DrainAudit(const std::string& sandbox, const ProxyClient& proxy,
                                             bool last) {
  uint64_t limit = short_of_room_ ? std::min(kSmallAuditBytes, audit_limit_) : audit_limit_;
  if (last) limit = UINT64_MAX;
  Drain drain;
  const auto keep = [&](uint64_t offset, const std::string& lines) -> Result<> {
    if (offset >= limit) return Fail(Error::kExhausted, "the audit log is at its limit");
    TRY(KeepAudit(sandbox, offset, lines, last));
    drain.found_records = true;
    if (offset + lines.size() < limit) return {};
    Note(sandbox, "running",
         fmt::format("its audit log has reached {}. Further records are collected when it ends, "
                     "and its traffic stops once they fill the proxy's spool",
                     limit == audit_limit_ ? "--audit-limit" : "what the server has room for"));
    return {};
  };
  // Even at the limit the proxy is asked, since that is how its death is noticed.
  const Result<> outcome = RepeatOnConflict([&]() -> Result<> {
    TRY_ASSIGN(const JournalPosition position, store_.Position(AuditJournal(sandbox)));
    ProxyClient::Drained drained{position.cursor};
    Result<> taken = proxy.DrainAudit(drained, keep);
    drain.policy_version = drained.standing.policy_version;
    const int64_t leak_bits = drained.standing.leak_bits;
    if (leak_bits > 0 && (drain.found_records || last))
      std::ignore = store_.RaiseLeakBits(sandbox, leak_bits);
    return taken;
  });
  if (!outcome && outcome.error().kind != Error::kExhausted) return Failure(outcome.error());
  return drain;
}

Result<> Recorder::SalvageAudit(const std::string& sandbox, Provider& provider) {
  return RepeatOnConflict([&]() -> Result<> {
    TRY_ASSIGN(const JournalPosition position, store_.Position(AuditJournal(sandbox)));
    const Result<std::string> lines = provider.SalvageAudit(sandbox, position.cursor);
    if (lines) return KeepAudit(sandbox, position.cursor, *lines, /*last=*/true);
    Note(sandbox, "terminating", "the audit log may lack its last records: " + lines.error().message);
    return {};
  });
}

Result<> Recorder::KeepAudit(const std::string& sandbox, uint64_t offset, const std::string& lines,
                             bool last) {
  return store_.Append(AuditJournal(sandbox),
                       {.bytes = lines, .cursor = {{offset, offset + lines.size()}}, .urgent = last});
}

Result<> Recorder::CollectShutdown(const std::string& sandbox, const DaemonClient& daemon,
                                   const Workload& workload, const std::function<void()>& stop) {
  TRY_ASSIGN(const JournalPosition events, store_.Position(EventJournal(sandbox)));
  std::map<std::string, uint64_t> offsets;
  for (const ServiceSpec& service : workload.services) {
    TRY_ASSIGN(const JournalPosition log, store_.Position(LogJournal(sandbox, service.name)));
    offsets[service.name] = log.cursor;
  }
  const DaemonClient::LastWords words =
      daemon.FollowShutdown(events.cursor, offsets, stop, ShutdownTime(workload));
  const auto keep_all = [&]() -> Result<> {
    for (const auto& log : words.logs)
      TRY(RepeatOnConflict([&] { return KeepLog(LogJournal(sandbox, log.first), log.second); }));
    return RepeatOnConflict([&] { return KeepEvents(sandbox, words.events); });
  };
  Result<> kept = keep_all();
  if (kept || kept.error().kind != Error::kExhausted) return kept;
  log::Warning("sandbox {}: its last events and logs are not kept: {}", sandbox, kept.error().message);
  return {};
}

// Both Keep functions read the cursor anew, since another thread may have kept some of the same meanwhile.
Result<> Recorder::KeepEvents(const std::string& sandbox, const std::vector<daemon::Event>& events) {
  TRY_ASSIGN(const JournalPosition position, store_.Position(EventJournal(sandbox)));
  JournalEntry entry{.cursor = {{position.cursor, position.cursor}}, .keep_bytes = kKeptEventBytes};
  for (const daemon::Event& event : events) {
    if (event.seq <= entry.cursor->to || entry.bytes.size() > kKeptEventBytes) continue;
    if (const uint64_t missed = event.seq - entry.cursor->to - 1; missed > 0) {
      const std::string message = fmt::format("{} events came too fast to be kept", missed);
      entry.bytes += EventLine({{"time", FormatTime(runtime_.Now())}, {"type", "gap"}, {"message", message}},
                               "controlplane");
    }
    entry.bytes += EventLine(ToJson(event), "sandboxd");
    entry.cursor->to = event.seq;
  }
  return entry.bytes.empty() ? Result<>() : store_.Append(EventJournal(sandbox), entry);
}

Result<> Recorder::KeepLog(const JournalKey& journal, const DaemonClient::LogPiece& piece) {
  TRY_ASSIGN(const JournalPosition position, store_.Position(journal));
  const uint64_t end = piece.offset + piece.bytes.size();
  if (end <= position.cursor) return {};
  const uint64_t unseen = end - position.cursor;
  const uint64_t kept = std::min({unseen, uint64_t{piece.bytes.size()}, kKeptLogBytes});
  JournalEntry entry{.cursor = {{position.cursor, end}}, .keep_bytes = kKeptLogBytes};
  if (kept < unseen)
    entry.bytes = fmt::format("\n[nimbus: {} bytes of this log were not kept]\n", unseen - kept);
  entry.bytes.append(piece.bytes, piece.bytes.size() - kept);
  return store_.Append(journal, entry);
}

}  // namespace nimbus
