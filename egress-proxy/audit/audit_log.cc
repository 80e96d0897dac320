#include "egress-proxy/audit/audit_log.h"

#include "common/base/log.h"

namespace nimbus::egress {
namespace {

using namespace std::chrono_literals;

// A lone record is written at once. Under load, those of this long share one write.
constexpr Duration kBatchTime = 5ms;
constexpr size_t kBatchBytes = 128 << 10;
constexpr Duration kRetryTime = 250ms;
constexpr Duration kCheckpointTime = 1s;
// Always kept free, for a checkpoint and the closing record.
constexpr size_t kMargin = 4 * kRecordOverhead;
constexpr std::string_view kFinal = R"(,"final":true)";

}  // namespace

AuditLog::AuditLog(Loop& loop, Options options, const Secret& seed, AuditFile file, AuditSlots slots)
    : loop_(loop),
      options_(std::move(options)),
      chain_(options_.sandbox, seed),
      file_(std::move(file)),
      slots_(std::move(slots)) {}

Result<std::unique_ptr<AuditLog>> AuditLog::Open(Loop& loop, Options options, const Secret& seed) {
  TRY_ASSIGN(AuditFile file, AuditFile::Open(options.path, options.spool_capacity));
  TRY_ASSIGN(AuditSlots slots, AuditSlots::Open(options.slots_path));
  std::unique_ptr<AuditLog> log(
      new AuditLog(loop, std::move(options), seed, std::move(file), std::move(slots)));
  TRY(log->Start());
  return log;
}

Result<> AuditLog::Start() {
  TRY_ASSIGN(const std::string last, file_.RecoverLastLine());
  if (!last.empty() && !chain_.Resume(last)) {
    return Fail(Error::kInvalid, "cannot continue {}: its last line is not an audit record", options_.path);
  }
  const bool was_closed = last.find(R"(,"type":"close")") != std::string::npos;
  closed_ = was_closed && last.find(kFinal) != std::string::npos;
  if (closed_) return {};

  std::string members;
  AppendNumber(members, "format", kAuditFormat);
  AppendText(members, "key", EncodeHex(chain_.public_key()));
  if (options_.spool_capacity) members += R"(,"managed":true)";
  if (!last.empty() && !was_closed) members += R"(,"afterCrash":true)";
  AppendSigned("start", members);
  for (const auto& [slot, text] : slots_.Leftovers()) {
    slots_to_free_.push_back(slot);
    Append(std::string(text) +
           R"(,"status":0,"bytesOut":0,"bytesIn":0,"durationMs":0,"error":"proxy_killed")");
  }
  Flush();
  return {};
}

Result<> AuditLog::MakeRoom(size_t bytes) {
  if (closed_) return Fail(Error::kUnavailable, "the log is closed");
  return last_write_ ? file_.MakeRoom(unwritten_.size() + reserved_ + bytes + kMargin) : last_write_;
}

Result<AuditLog::Ticket> AuditLog::MakeTicket(const Subject& subject, Reason reason) {
  scratch_.clear();
  AppendSubject(scratch_, subject, policy_version_, Permits(reason) ? SIZE_MAX : kLongestRefusedPath);
  Ticket ticket{scratch_};
  TRY(MakeRoom(ticket.subject.size() + kRecordOverhead));

  constexpr size_t kDecisionBytes = 64;
  for (size_t longest = 256; scratch_.size() + kDecisionBytes > AuditSlots::kLongestText; longest /= 2) {
    scratch_.clear();
    AppendSubject(scratch_, subject, policy_version_, longest);
  }
  scratch_.append(Permits(reason) ? R"(,"decision":"allow","reason":")" : R"(,"decision":"deny","reason":")");
  TRY_ASSIGN(ticket.slot, slots_.Take(scratch_.append(NameOf(reason)) += '"'));
  reserved_ += ticket.subject.size() + kRecordOverhead;
  return ticket;
}

std::optional<AuditLog::Ticket> AuditLog::Reserve(const Subject& subject, Reason reason) {
  Result<Ticket> ticket = MakeTicket(subject, reason);
  SetAvailable(ticket ? Result<>() : Failure(ticket.error()));
  if (ticket) return std::move(*ticket);
  ++unrecorded_;
  return std::nullopt;
}

void AuditLog::Commit(Ticket ticket, const Outcome& outcome) {
  reserved_ -= ticket.subject.size() + kRecordOverhead;
  slots_to_free_.push_back(ticket.slot);
  AppendOutcome(scratch_ = ticket.subject, outcome);
  Append(scratch_);
}

void AuditLog::Note(std::string_view type, const Subject& subject) {
  std::string members;
  AppendSubject(members, {type, subject.facts, subject.tls, subject.swaps}, policy_version_);
  if (MakeRoom(members.size() + kRecordOverhead)) Append(members);
}

void AuditLog::RecordPolicy(uint64_t version, std::string_view members) {
  policy_version_ = version;
  if (closed_) return;
  // Whatever the room: a narrower policy must take hold even while the log is full.
  AppendSigned("policy", fmt::format(R"(,"policyVersion":{}{})", version, members));
  Flush();
}

void AuditLog::Append(std::string_view members) {
  chain_.Append(unwritten_, WallNow(), members);
  if (!checkpoint_.running()) checkpoint_.Start(kCheckpointTime);
  if (unwritten_.size() >= kBatchBytes && last_write_) return Flush();
  if (flush_later_.running()) return;
  loop_.now() - last_flush_ >= kBatchTime ? flush_now_.Schedule() : flush_later_.Start(kBatchTime);
}

void AuditLog::AppendSigned(std::string_view type, std::string_view members) {
  std::string all;
  AppendText(all, "type", type);
  if (unrecorded_ > 0) AppendNumber(all, "unrecordedRefusals", std::exchange(unrecorded_, 0));
  chain_.Append(unwritten_, WallNow(), all.append(members), /*sign=*/true);
  checkpoint_.Stop();
  flush_now_.Schedule();
}

void AuditLog::Flush() {
  flush_now_.Cancel();
  flush_later_.Stop();
  last_flush_ = loop_.now();
  const bool was_failing = !last_write_;
  last_write_ = file_.Append(unwritten_);
  if (was_failing || !last_write_) SetAvailable(last_write_);
  if (!last_write_) return flush_later_.Start(kRetryTime);
  for (const size_t slot : slots_to_free_) slots_.Free(slot);
  slots_to_free_.clear();
}

void AuditLog::SetAvailable(const Result<>& result) {
  if (std::exchange(available_, result.has_value()) == result.has_value() || closed_) return;
  result ? log::Info("audit records can be kept again")
         : log::Error("refusing traffic, as audit records cannot be kept: {}", result.error().message);
}

Result<> AuditLog::Reopen() {
  if (checkpoint_.running()) AppendSigned("checkpoint");
  Flush();
  TRY_ASSIGN(file_, AuditFile::Open(options_.path, options_.spool_capacity));
  return file_.MakeRoom(unwritten_.size() + reserved_ + kMargin);
}

void AuditLog::Close(Ending ending) {
  if (std::exchange(closed_, true)) return;
  AppendSigned("close", ending == Ending::kSandboxEnded ? kFinal : "");
  Flush();
  file_.Sync();
}

Result<std::string> AuditLog::Drain(uint64_t offset) {
  Flush();
  return file_.Drain(offset);
}

}  // namespace nimbus::egress
