#include "egress-proxy/credentials/encoding.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

using Names = std::initializer_list<std::string_view>;

bool IsAmong(std::string_view name, Names names) {
  return std::ranges::any_of(names, [&](std::string_view known) { return EqualsIgnoringCase(name, known); });
}

bool IsIdentity(std::string_view coding) { return IsAmong(coding, {"", "identity"}); }
bool IsDecodable(std::string_view coding) { return IsAmong(coding, {"gzip", "x-gzip", "deflate"}); }

std::string DecodableChoices(std::string_view choices) {
  std::vector<std::string> kept;
  for (const std::string_view choice : Split(choices, ',')) {
    const std::string_view coding = Trim(Cut(choice, ';').first);
    if (IsDecodable(coding) || EqualsIgnoringCase(coding, "identity")) kept.emplace_back(Trim(choice));
  }
  return kept.empty() ? "identity" : Join(kept, ", ");
}

BodyPlan::Framing FramingOf(int status, std::string_view type) {
  if (status == 101) return BodyPlan::Framing::kWebSocket;
  const bool grpc = type.starts_with("application/grpc") && !type.starts_with("application/grpc-web-text");
  if (grpc || type.starts_with("application/connect+")) return BodyPlan::Framing::kEnvelopes;
  if (type == "application/vnd.amazon.eventstream") return BodyPlan::Framing::kEventStream;
  return BodyPlan::Framing::kText;
}

bool IsArchive(std::string_view type, std::string_view path) {
  return path.ends_with(".gz") || path.ends_with(".tgz") ||
         IsAmong(type, {"application/gzip", "application/x-gzip", "application/x-tar", "application/x-gtar",
                        "application/x-tgz", "application/x-compressed-tar"});
}

bool PromisesExactBytes(const http::ResponseHead& head) {
  for (const auto [name, value] : head.headers) {
    // A body with no length may be a live stream, which says this so that it is not held back.
    const bool no_transform =
        EqualsIgnoringCase(name, "cache-control") && http::ListsToken(value, "no-transform");
    if (no_transform && head.content_length) return true;
    if (IsAmong(name, {"content-md5", "digest", "content-digest", "repr-digest", "docker-content-digest",
                       "x-goog-hash"})) {
      return true;
    }
    if (ToLower(name).starts_with("x-amz-checksum-")) return true;
  }
  return false;
}

// The body's one coding, or nothing. Fails for any compression that the proxy can't undo.
Result<std::string_view> CodingOf(const http::ResponseHead& head, BodyPlan::Framing framing) {
  std::string_view coding;
  for (const auto [name, value] : head.headers) {
    if (IsIdentity(value)) continue;
    bool opaque = EqualsIgnoringCase(name, "sec-websocket-extensions");
    if (IsAmong(name, {"grpc-encoding", "connect-content-encoding"}))
      opaque = !IsDecodable(value) || framing != BodyPlan::Framing::kEnvelopes;
    if (EqualsIgnoringCase(name, "content-encoding") && head.has_body) {
      opaque = !IsDecodable(value) || !coding.empty() || framing == BodyPlan::Framing::kWebSocket;
      coding = value;
    }
    if (opaque) return Fail(Error::kInvalid, "it has {}: {}", name, Quoted(value));
  }
  return coding;
}

}  // namespace

void LimitEncodings(http::Headers& request_headers) {
  for (size_t i = 0; i < request_headers.size(); ++i) {
    const auto [name, value] = request_headers[i];
    if (EqualsIgnoringCase(name, "accept-encoding")) {
      request_headers.SetValue(i, DecodableChoices(value));
    } else if (IsAmong(name, {"grpc-accept-encoding", "connect-accept-encoding"})) {
      request_headers.SetValue(i, "identity");
    }
  }
  request_headers.Remove("sec-websocket-extensions");
}

Result<BodyPlan> PlanFor(const http::ResponseHead& head, std::string_view path) {
  const std::string type = ToLower(Trim(Cut(head.headers.Get("content-type").value_or(""), ';').first));
  BodyPlan plan;
  plan.framing = FramingOf(head.status, type);
  plan.live = plan.framing != BodyPlan::Framing::kText ||
              IsAmong(type, {"text/event-stream", "application/x-ndjson", "application/jsonl"});
  TRY_ASSIGN(const std::string_view coding, CodingOf(head, plan.framing));
  if (coding.empty()) return plan;
  const bool partial = head.status == 206;
  if (partial && !ToLower(head.headers.Get("content-range").value_or("")).starts_with("bytes 0-")) {
    return Fail(Error::kInvalid,
                "it is a range from the middle of a compressed object, which cannot be decoded. Ask for the "
                "whole object, or for one range that begins at byte 0");
  }
  const bool keep = partial || (!plan.live && (IsArchive(type, path) || PromisesExactBytes(head)));
  plan.compression = keep ? BodyPlan::Compression::kKeep : BodyPlan::Compression::kDecode;
  plan.may_be_raw_deflate = EqualsIgnoringCase(coding, "deflate");
  return plan;
}

}  // namespace nimbus::egress
