#include "egress-proxy/judge/git_fetch.h"

#include <algorithm>

#include "common/base/inflater.h"
#include "common/base/text.h"
#include "egress-proxy/judge/git_step.h"
#include "egress-proxy/limits.h"

// The grammar is that of gitprotocol-pack(5) and gitprotocol-v2(5). Whatever could carry free text without
// being needed for a fetch, such as server-option, is left out.

namespace nimbus::egress {
namespace {

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool IsWord(std::string_view text, size_t longest) {
  return !text.empty() && text.size() <= longest &&
         std::ranges::none_of(text, [](unsigned char c) { return c <= ' ' || c == 0x7f; });
}

bool IsValuedCapability(std::string_view text) {
  const auto [name, value] = Cut(text, '=');
  if (name == "object-format") return value == "sha1" || value == "sha256";
  return (name == "agent" || name == "session-id") && IsWord(value, 128);
}

bool IsVersion0Capability(std::string_view text) {
  return IsValuedCapability(text) ||
         IsOneOf(text,
                 {"", "multi_ack", "multi_ack_detailed", "no-done", "side-band", "side-band-64k", "thin-pack",
                  "no-progress", "include-tag", "ofs-delta", "shallow", "deepen-since", "deepen-not",
                  "deepen-relative", "filter", "allow-tip-sha1-in-want", "allow-reachable-sha1-in-want"});
}

bool IsNegotiation(std::string_view line) {
  const auto [verb, argument] = Cut(line, ' ');
  if (IsOneOf(verb, {"want", "have", "shallow"})) return IsObjectId(argument);
  if (verb == "deepen" || verb == "deepen-since") return ParseInteger<uint64_t>(argument).has_value();
  if (verb == "deepen-not" || verb == "filter") return IsWord(argument, 255);
  return line == "done";
}

bool IsArgument(std::string_view command, std::string_view line) {
  const auto [verb, argument] = Cut(line, ' ');
  if (command == "ls-refs") {
    // The empty prefix stands for all refs.
    return IsOneOf(line, {"peel", "symrefs", "unborn", "ref-prefix "}) ||
           (verb == "ref-prefix" && IsWord(argument, 255));
  }
  if (verb == "want-ref") return IsWord(argument, 255);
  if (verb == "packfile-uris") return IsOneOf(argument, {"https", "http", "http,https", "https,http"});
  return IsNegotiation(line) || IsOneOf(line, {"thin-pack", "no-progress", "include-tag", "ofs-delta",
                                               "deepen-relative", "sideband-all", "wait-for-done"});
}

// Reads packets: four hex digits of length, then the line.
class Packets {
 public:
  enum Kind { kLine, kFlush, kDelimiter, kEnd, kBroken };

  explicit Packets(std::string_view body) : rest_(body) { Next(); }

  Kind kind = kBroken;
  std::string_view line;

  void Next() {
    const auto size = rest_.size() >= 4 ? ParseInteger<uint16_t>(rest_.substr(0, 4), 16) : std::nullopt;
    if (!size || *size > rest_.size() || (*size > 1 && *size < 5)) {
      kind = rest_.empty() ? kEnd : kBroken;
      return;
    }
    kind = *size == 0 ? kFlush : *size == 1 ? kDelimiter : kLine;
    line = kind == kLine ? rest_.substr(4, *size - 4) : "";
    if (line.ends_with('\n')) line.remove_suffix(1);
    rest_.remove_prefix(std::max<size_t>(*size, 4));
  }

 private:
  std::string_view rest_;
};

bool IsVersion0(Packets& packets) {
  const std::vector<std::string_view> first = Split(packets.line.substr(5), ' ');
  if (first.empty() || first.size() > 32 || !IsObjectId(first.front()) ||
      !std::all_of(first.begin() + 1, first.end(), IsVersion0Capability)) {
    return false;
  }
  do {
    packets.Next();
  } while (packets.kind == Packets::kFlush ||
           (packets.kind == Packets::kLine && IsNegotiation(packets.line)));
  return packets.kind == Packets::kEnd;
}

bool IsVersion2(Packets& packets) {
  std::string_view command;
  for (int count = 0; packets.kind == Packets::kLine; packets.Next()) {
    if (command.empty() && packets.line.starts_with("command=")) {
      command = packets.line.substr(8);
    } else if (++count > 4 || !IsValuedCapability(packets.line)) {
      return false;
    }
  }
  if (!IsOneOf(command, {"ls-refs", "fetch", "bundle-uri"})) return false;
  if (packets.kind == Packets::kDelimiter) {
    do {
      packets.Next();
    } while (packets.kind == Packets::kLine && command != "bundle-uri" && IsArgument(command, packets.line));
  }
  if (packets.kind != Packets::kFlush) return false;
  packets.Next();
  return packets.kind == Packets::kEnd;
}

bool IsFetch(std::string_view body) {
  if (body == "0000") return true;  // git tries the server with this before it sends a large request.
  Packets packets(body);
  return packets.line.starts_with("want ") ? IsVersion0(packets) : IsVersion2(packets);
}

// One member, with no name, comment or extra field, and no padding of empty blocks: each could hide data.
bool IsGzippedFetch(std::string_view body) {
  if (!body.starts_with(std::string_view("\x1f\x8b\x08\x00", 4))) return false;
  const size_t compressed = body.size();
  Inflater inflater;
  std::string plain;
  char space[16384];
  while (!inflater.at_end()) {
    const Result<std::string_view> piece = inflater.Step(body, space);
    if (!piece || (piece->empty() && body.empty() && !inflater.at_end())) return false;
    if (plain.append(*piece).size() > kMaxHeldBodyBytes) return false;
  }
  return body.empty() && compressed <= plain.size() + plain.size() / 1000 + 64 && IsFetch(plain);
}

}  // namespace

bool IsGitFetchBody(std::string_view body, std::string_view encoding) {
  if (encoding.empty() || encoding == "identity") return IsFetch(body);
  return (encoding == "gzip" || encoding == "x-gzip") && IsGzippedFetch(body);
}

}  // namespace nimbus::egress
