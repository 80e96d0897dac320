#include "egress-proxy/judge/git_push.h"

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "egress-proxy/judge/git_step.h"
#include "egress-proxy/limits.h"
#include "proto/policy/policy.h"

// The grammar is that of gitprotocol-pack(5). Servers differ on what lies outside it, so all that is refused.

namespace nimbus::egress {
namespace {

constexpr std::string_view kFlushPacket = "0000";
constexpr size_t kLengthDigits = 4;

Failure NotAPush(std::string_view why) { return Fail(Error::kInvalid, "{}", why); }

std::string_view WithoutLineEnd(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  return line;
}

// These have GitLab or Gerrit merge, or Gitea change the repository's settings.
bool DoesMoreThanPush(std::string_view option) {
  const std::string name = ToLower(Trim(Cut(option, '=').first));
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return name.starts_with("repo.") || has("auto_merge") || has("merge_when") || name == "submit";
}

std::string Packet(std::string_view content) {
  return fmt::format("{:04x}{}", content.size() + kLengthDigits, content);
}

std::string InBand(char band, std::string_view content) {
  constexpr size_t kFitsEitherSideBand = 900;
  std::string packets;
  while (!content.empty()) packets += Packet(band + std::string(TakeFront(content, kFitsEitherSideBand)));
  return packets;
}

}  // namespace

PushReader::PushReader(std::string_view encoding) {
  if (encoding == "gzip" || encoding == "x-gzip") inflater_.emplace();
  decodable_ = inflater_ || encoding.empty() || encoding == "identity";
}

Result<> PushReader::Feed(std::string_view data) {
  if (!decodable_) return NotAPush("its Content-Encoding is not gzip");
  if (!inflater_) return FeedPlain(data);
  char space[16384];
  for (bool more = !data.empty(); more && !complete();) {
    TRY_ASSIGN(const std::string_view plain, inflater_->Step(data, space));
    TRY(FeedPlain(plain));
    more = !data.empty() || plain.size() == sizeof space;
  }
  return {};
}

Result<> PushReader::End() {
  if (part_ == Part::kAfterCommands && unread_.empty()) part_ = Part::kPack;
  if (complete()) return {};
  return NotAPush("it ends before its commands do");
}

Result<> PushReader::FeedPlain(std::string_view data) {
  if (complete()) return {};
  std::string_view rest = unread_.append(data);
  while (!complete() && rest.size() >= kLengthDigits) {
    if (part_ == Part::kAfterCommands) {
      if (push_.refs.empty() && push_.deleted_refs.empty()) return NotAPush("it has data, and no command");
      part_ = rest.starts_with("PACK") ? Part::kPack : Part::kOptions;
      continue;
    }
    const std::optional<uint16_t> size = ParseInteger<uint16_t>(rest.substr(0, kLengthDigits), 16);
    if (!size || (*size != 0 && *size <= kLengthDigits)) return NotAPush("it is not in git's packets");
    if (*size > rest.size()) break;
    const std::string_view packet = TakeFront(rest, std::max<size_t>(*size, kLengthDigits));
    plain_bytes_ += packet.size();
    if (plain_bytes_ > kMaxHeldBodyBytes) return NotAPush("its commands are too long");
    TRY(packet == kFlushPacket ? TakeFlush() : TakeLine(packet.substr(kLengthDigits)));
  }
  unread_.erase(0, unread_.size() - rest.size());
  return {};
}

Result<> PushReader::TakeFlush() {
  if (part_ == Part::kOptions) {
    part_ = Part::kPack;
  } else if (part_ == Part::kFirst || part_ == Part::kCommands || part_ == Part::kAfterCertificate) {
    part_ = Part::kAfterCommands;
  } else {
    return NotAPush("its certificate does not end");
  }
  return {};
}

Result<> PushReader::TakeLine(std::string_view line) {
  if (part_ == Part::kFirst) return TakeFirst(WithoutLineEnd(line));
  if (part_ == Part::kCommands) return TakeCommand(WithoutLineEnd(line));
  if (part_ == Part::kAfterCertificate) return NotAPush("it has commands beside its certificate");
  const std::string_view text = WithoutLineEnd(line);
  if (text.find_first_of(std::string_view("\n\0", 2)) != std::string_view::npos)
    return NotAPush("one of its packets holds several lines");
  if (part_ != Part::kOptions) {
    // git joins a certificate's packets, and reads the lines that result.
    return line.ends_with('\n') ? TakeCertified(text) : NotAPush("a line of its certificate does not end");
  }
  if (!DoesMoreThanPush(text)) return {};
  return Fail(Error::kInvalid, "its option {} would merge, or change the repository's settings",
              Quoted(Cut(text, '=').first));
}

Result<> PushReader::TakeFirst(std::string_view line) {
  const auto [word, argument] = Cut(line, ' ');
  if (word == "shallow" && IsObjectId(argument)) return {};
  const auto [command, capabilities] = Cut(line, '\0');
  for (const std::string_view capability : Split(capabilities, ' ')) {
    push_.wants_report |= capability.starts_with("report-status");
    push_.wants_side_band |= capability.starts_with("side-band");
  }
  part_ = command == "push-cert" ? Part::kCertificateHead : Part::kCommands;
  return part_ == Part::kCommands ? TakeCommand(command) : Result<>();
}

Result<> PushReader::TakeCertified(std::string_view line) {
  const std::string_view word = Cut(line, ' ').first;
  if (part_ == Part::kCertificateHead) {
    if (line.empty()) part_ = Part::kCertificateCommands;
    const std::initializer_list<std::string_view> words = {"certificate", "pusher", "pushee", "nonce",
                                                           "push-option"};
    if (line.empty() || std::ranges::count(words, word) > 0) return {};
    return NotAPush("its certificate has an unknown line");
  }
  if (part_ == Part::kCertificateCommands) {
    if (word != "-----BEGIN") return TakeCommand(line);
    part_ = Part::kSignature;
    return {};
  }
  if (line == "push-cert-end") part_ = Part::kAfterCertificate;
  // git takes all that stands before the last signature for commands, in digits of either case.
  if (word == "-----BEGIN" || (word != line && IsObjectId(ToLower(word))))
    return NotAPush("its signature holds commands");
  return {};
}

Result<> PushReader::TakeCommand(std::string_view line) {
  const auto [old_id, rest] = Cut(line, ' ');
  const auto [new_id, ref] = Cut(rest, ' ');
  if (!IsObjectId(old_id) || !IsObjectId(new_id) || !IsRefName(ref))
    return NotAPush("one of its commands is malformed, or names no valid ref");
  named_bytes_ += ref.size();
  if (named_bytes_ > kMaxNamedBytes) return NotAPush("it has too many refs; push them in several parts");
  const bool deletes = new_id.find_first_not_of('0') == std::string_view::npos;
  (deletes ? push_.deleted_refs : push_.refs).emplace_back(ref);
  return {};
}

std::string RejectPush(const Push& push, std::string_view reason, std::string_view advice) {
  std::string report;
  if (push.wants_report) {
    report = Packet("unpack ok\n");
    for (const auto* refs : {&push.refs, &push.deleted_refs}) {
      for (const std::string& ref : *refs) report += Packet(fmt::format("ng {} {}\n", ref, reason));
    }
    report += kFlushPacket;
  }
  if (!push.wants_side_band) return report;
  return fmt::format("{}{}{}", InBand(2, advice), InBand(1, report), kFlushPacket);
}

}  // namespace nimbus::egress
