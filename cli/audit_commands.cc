// Commands that read audit records.
#include <set>

#include "cli/audit_source.h"
#include "cli/output.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "egress-proxy/analysis/replay.h"
#include "egress-proxy/analysis/report.h"
#include "egress-proxy/analysis/suggest.h"
#include "proto/reader/units.h"

namespace nimbus::cli {
namespace {

using egress::Record;

// What a long listing prints goes out once for each piece of the log, and not for each line.
Result<> ReadRecords(const Arguments& arguments, egress::RecordReader reader, AuditSink sink = {},
                     std::string* output = nullptr) {
  sink.progress = output == nullptr || (!arguments.follow && !isatty(STDOUT_FILENO));
  const auto flush = [&] {
    if (output == nullptr) return;
    const auto print = arguments.json ? PrintJson : Print;
    print(std::exchange(*output, {}));
  };
  sink.on_bytes = [&](std::string_view data) {
    Result<> fed = reader.Feed(data);
    flush();
    return fed;
  };
  const std::string context = "cannot read " + (arguments.audit == "-" ? "stdin" : arguments.audit);
  TRY(Within(context, ReadAudit(arguments, sink)));
  TRY_ASSIGN(const std::optional<uint64_t> torn, Within(context, reader.Finish()));
  flush();
  if (torn) Say(fmt::format("warning: line {}, the last, is torn; the log was read up to it", *torn));
  return {};
}

// Reads the log into a verifier, and into `summary` if there is one.
Result<egress::Verifier::Verdict> Examine(const Arguments& arguments, egress::Summary* summary) {
  egress::Verifier verifier;
  AuditSink sink;
  if (arguments.key_file.empty()) {
    sink.on_key = [&](std::string_view key, const std::string&) {
      verifier.Trust(DecodeHex(key).value_or(""));
    };
  } else {
    TRY_ASSIGN(const std::string text, ReadFile(arguments.key_file, 64 << 20));
    TRY_ASSIGN(const auto keys, Within("cannot load " + arguments.key_file, egress::ParseAuditKeys(text)));
    for (const std::string& key : keys) verifier.Trust(key);
  }
  const auto on_record = [&](const Record& record) {
    verifier.Take(record);
    if (summary != nullptr) summary->Take(record);
    return Result<>();
  };
  const auto on_bad_line = [&](uint64_t line, std::string_view why) {
    verifier.TakeBadLine(line, why);
    return Result<>();
  };
  TRY(ReadRecords(
      arguments,
      summary != nullptr ? egress::RecordReader(on_record) : egress::RecordReader(on_record, on_bad_line),
      sink));
  return verifier.Finish();
}

std::string Describe(const Record& record) {
  std::string text = fmt::format("{}  {}  {:5} {:23}  {:3}  {} {}", record.time, record.sandbox,
                                 record.decision, record.reason, record.status, record.verb(), record.Url());
  if (record.allowed())
    text += fmt::format("  {} out, {} in", FormatBytes(record.bytes_out), FormatBytes(record.bytes_in));
  if (record.leak_bits > 0) text += fmt::format("  charged {} bits", record.leak_bits);
  if (!record.credentials.empty()) text += "  with " + Join(record.credentials, ", ");
  return Printable(record.error.empty() ? text : text + "  " + record.error) + "\n";
}

std::string DescribeChange(const Record& record, bool allowed, std::string_view reason, bool json) {
  const std::string_view decision = allowed ? "allow" : "deny";
  if (!json) {
    return Printable(fmt::format("line {}: {} {} -> {} {}  {} {}", record.line_number, record.decision,
                                 record.reason, decision, reason, record.verb(), record.Url())) +
           "\n";
  }
  // By hand: a tree for each of a million lines would take longer than reading them.
  const auto text = [](std::string_view value) { return DumpJson(value); };
  return fmt::format(
      R"({{"line":{},"seq":{},"time":{},"sandbox":{},"method":{},"host":{},"port":{},"path":{},)"
      R"("decision":"{}","reason":"{}","recordedDecision":"{}","recordedReason":"{}"}})"
      "\n",
      record.line_number, record.seq, text(record.time), text(record.sandbox), text(record.method),
      text(record.host), record.port, text(record.path), decision, reason,
      record.allowed() ? "allow" : "deny", record.reason);
}

}  // namespace

Result<int> Audit(const Arguments& arguments) {
  std::map<std::string, std::string> keys;
  // Byte for byte, or it would not verify.
  const auto print = [](std::string_view data) {
    Print(data);
    return Result<>();
  };
  TRY(FetchAudit(
      arguments,
      {print, [&](std::string_view key, const std::string& sandbox) { keys.emplace(key, sandbox); },
       !arguments.follow && !isatty(STDOUT_FILENO)}));
  if (arguments.key_file.empty()) return 0;
  if (keys.empty()) return Fail(Error::kNotFound, "there is no audit key: no proxy has started");
  std::string text;
  for (const auto& [key, sandbox] : keys)
    text += keys.size() == 1 ? key + "\n" : fmt::format("{} {}\n", key, sandbox);
  TRY(WriteFile(arguments.key_file, text, 0644));
  return 0;
}

Result<int> ShowEgressLog(const Arguments& arguments) {
  TRY_ASSIGN(const egress::RecordFilter filter, egress::RecordFilter::Parse(arguments.filter, WallNow()));
  std::string output;
  const auto show = [&](const Record& record) {
    if (filter.Matches(record)) output += arguments.json ? std::string(record.line) + '\n' : Describe(record);
    return Result<>();
  };
  TRY(ReadRecords(arguments, egress::RecordReader(show), {}, &output));
  return 0;
}

Result<int> ReplayEgress(const Arguments& arguments) {
  TRY_ASSIGN(const Policy policy, LoadPolicy(arguments.file));
  egress::Replayer replayer(policy);
  uint64_t requests = 0, closed = 0, opened = 0, renamed = 0;
  std::string output;
  const auto replay = [&](const Record& record) {
    requests += record.decided() ? 1 : 0;
    if (const std::optional<egress::Reason> reason = replayer.Take(record)) {
      const bool allowed = Permits(*reason), same = allowed == record.allowed();
      ++(same ? renamed : allowed ? opened : closed);
      if (!same || arguments.all) output += DescribeChange(record, allowed, NameOf(*reason), arguments.json);
    }
    return Result<>();
  };
  TRY(ReadRecords(arguments, egress::RecordReader(replay), {}, &output));
  Say(fmt::format("of {} requests, {} would be newly refused and {} newly allowed{}", requests, closed,
                  opened,
                  renamed == 0 ? "" : fmt::format("; {} would only have another reason (--all)", renamed)));
  return arguments.exit_code && closed + opened > 0 ? 1 : 0;
}

Result<int> SuggestEgress(const Arguments& arguments) {
  egress::Suggester suggester;
  TRY(ReadRecords(arguments,
                  egress::RecordReader([&](const Record& record) { return suggester.Take(record); })));
  const egress::Suggester::Suggestion suggestion = suggester.Finish();
  Json policy = ToJson(suggestion.policy);
  if (!suggestion.policy.reads && suggestion.policy.read_hosts.empty())
    policy["egress"].erase("maxReadRequestBytes");
  PrintJson(DumpJson(policy, 2));
  for (const std::string& note : suggestion.notes) Say(Printable(note));
  if (suggestion.refused_writes.empty()) return 0;
  std::string text = "these writes were refused, and the policy does not permit them; judge each:\n";
  for (const auto& [what, count] : suggestion.refused_writes)
    text += fmt::format("{:8}  {}\n", count, Printable(what));
  if (suggestion.further_refusals > 0) text += fmt::format("{:8}  others\n", suggestion.further_refusals);
  Say(text);
  return 0;
}

Result<int> VerifyEgress(const Arguments& arguments) {
  TRY_ASSIGN(const egress::Verifier::Verdict verdict, Examine(arguments, nullptr));
  Json findings = Json::array();
  std::string text;
  for (const auto& [line, message] : verdict.findings) {
    findings.push_back({{"line", line > 0 ? Json(line) : Json()}, {"message", message}});
    text += (line > 0 ? fmt::format("line {}: ", line) : "") + Printable(message) + "\n";
  }
  if (verdict.findings.size() == egress::Verifier::kMostFindings) text += "There may be more.\n";
  if (verdict.findings.empty()) {
    text = fmt::format("{}: {} records in {} closed {}, the last at {}\n",
                       verdict.keyed ? "verified" : "consistent", verdict.records, verdict.chains,
                       verdict.chains == 1 ? "log" : "logs", Printable(verdict.last_time));
  }
  if (!verdict.keyed)
    text += "With no --key, only consistency was checked: a forger could have signed it all anew.\n";
  arguments.json ? PrintJson(DumpJson({{"intact", verdict.findings.empty()},
                                       {"keyChecked", verdict.keyed},
                                       {"records", verdict.records},
                                       {"findings", findings}}))
                 : Print(text);
  return verdict.findings.empty() ? 0 : 1;
}

Result<int> ReportEgress(const Arguments& arguments) {
  egress::Summary summary;
  TRY_ASSIGN(const egress::Verifier::Verdict verdict, Examine(arguments, &summary));
  Print(egress::RenderReport(summary, verdict));
  return 0;
}

}  // namespace nimbus::cli
