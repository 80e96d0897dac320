#include "egress-proxy/audit/audit_record.h"

// The EVP interface allocates for each digest, which doubles the cost of a short one.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

constexpr std::string_view kSeqStart = R"(","seq":)";

bool IsPlain(char c) { return c >= ' ' && c < 0x7f && c != '"' && c != '\\'; }

void AppendString(std::string& out, std::string_view text) {
  out += '"';
  while (true) {
    const size_t plain = std::ranges::find_if_not(text, IsPlain) - text.begin();
    out.append(text.substr(0, plain));
    if (plain == text.size()) break;
    const auto byte = static_cast<unsigned char>(text[plain]);
    out += byte >= 0x80 ? fmt::format("%{:02X}", byte) : fmt::format("\\u{:04x}", byte);
    text.remove_prefix(plain + 1);
  }
  out += '"';
}

void AppendDigits(std::string& out, uint64_t number) {
  char digits[20];
  out.append(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
}

}  // namespace

void AppendText(std::string& out, std::string_view name, std::string_view text) {
  AppendString(out.append(",\"").append(name).append("\":"), text);
}

void AppendNumber(std::string& out, std::string_view name, uint64_t number) {
  AppendDigits(out.append(",\"").append(name).append("\":"), number);
}

void AppendSubject(std::string& out, const Subject& subject, uint64_t policy_version, size_t longest_path) {
  const RequestFacts* facts = subject.facts;
  out.append(R"(,"type":")").append(subject.type);
  AppendDigits(out.append(R"(","policyVersion":)"), policy_version);
  AppendString(out.append(R"(,"method":)"), facts != nullptr ? facts->method.substr(0, longest_path) : "");
  AppendString(out.append(R"(,"host":)"), facts != nullptr ? std::string_view(facts->host.text()) : "");
  AppendDigits(out.append(R"(,"port":)"), facts != nullptr ? facts->port : 0);
  AppendString(out.append(R"(,"path":)"), facts != nullptr ? facts->path.substr(0, longest_path) : "");
  out.append(subject.tls ? R"(,"tls":true)" : R"(,"tls":false)");
  if (facts != nullptr) {
    // With these, a record holds all that Judge looked at, and can be judged again under another policy.
    AppendDigits(out.append(R"(,"headBytes":)"), facts->head_bytes);
    if (facts->has_body) out.append(R"(,"body":true)");
    if (facts->upgrade) out.append(R"(,"upgrade":true)");
    if (facts->method_override) out.append(R"(,"methodOverride":true)");
    if (facts->git_fetch) out.append(R"(,"gitFetch":true)");
  }
  out.append(R"(,"credentials":[)");
  for (size_t i = 0; subject.swaps != nullptr && i < subject.swaps->credentials.size(); ++i) {
    if (i > 0) out += ',';
    AppendString(out,
                 std::string_view(subject.swaps->credentials[i]->name).substr(0, longest_path));
  }
  out += ']';
}

void AppendOutcome(std::string& out, const Outcome& outcome) {
  out.append(Permits(outcome.reason) ? R"(,"decision":"allow","reason":")"
                                     : R"(,"decision":"deny","reason":")");
  AppendDigits(out.append(NameOf(outcome.reason)).append(R"(","status":)"), outcome.status);
  AppendDigits(out.append(R"(,"bytesOut":)"), outcome.bytes_out);
  AppendDigits(out.append(R"(,"bytesIn":)"), outcome.bytes_in);
  AppendDigits(out.append(R"(,"durationMs":)"), outcome.duration.count());
  if (!outcome.address.empty()) AppendString(out.append(R"(,"address":)"), outcome.address);
  if (outcome.private_address) out.append(R"(,"private":true)");
  if (!outcome.error.empty()) AppendString(out.append(R"(,"error":)"), outcome.error);
}

AuditChain::AuditChain(std::string_view sandbox, const Secret& seed) : key_(seed) {
  AppendText(sandbox_, "sandbox", sandbox);
}

bool AuditChain::Resume(std::string_view line) {
  const size_t at = line.find(kSeqStart);
  if (!line.starts_with(kRecordStart) || at == std::string_view::npos) return false;
  const auto seq = ParseInteger<uint64_t>(Cut(line.substr(at + kSeqStart.size()), ',').first);
  if (!seq) return false;
  seq_ = *seq;
  HashRecord(line, previous_);
  return true;
}

void AuditChain::Append(std::string& out, WallTime time, std::string_view members, bool sign) {
  if (std::exchange(time_, time) != time || time_text_.empty()) time_text_ = FormatTime(time);
  const size_t start = out.size();
  AppendDigits(out.append(kRecordStart).append(time_text_).append(kSeqStart), ++seq_);
  out.append(sandbox_).append(members).append(R"(,"prev":")").append(previous_) += '"';
  if (sign) AppendText(out, "signature", EncodeBase64(key_.Sign(std::string_view(out).substr(start))));
  out += '}';
  HashRecord(std::string_view(out).substr(start), previous_);
  out += '\n';
}

void HashRecord(std::string_view line, std::string& hex) {
  SHA256_CTX context;
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256_Init(&context);
  SHA256_Update(&context, line.data(), line.size());
  SHA256_Final(digest, &context);
  char* next = hex.data();
  for (const unsigned char byte : digest) {
    *next++ = "0123456789abcdef"[byte >> 4];
    *next++ = "0123456789abcdef"[byte & 15];
  }
}

}  // namespace nimbus::egress
