#include "egress-proxy/judge/json_calls.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/base/text.h"
#include "egress-proxy/judge/git_step.h"
#include "egress-proxy/limits.h"
#include "proto/policy/policy.h"

// Go's decoder takes "Method" for "method". So where a key matters, none but the known ones may stand beside
// it.

namespace nimbus::egress {
namespace {

constexpr std::string_view kHarmlessMcpMethods[] = {"initialize",
                                                    "server/discover",
                                                    "ping",
                                                    "logging/setLevel",
                                                    "tools/list",
                                                    "prompts/list",
                                                    "resources/list",
                                                    "resources/templates/list",
                                                    "notifications/initialized",
                                                    "notifications/cancelled",
                                                    "notifications/progress",
                                                    "notifications/roots/list_changed"};

Result<Json> ParsePlainJson(const http::Headers& headers, std::string_view body,
                            std::string_view media_type) {
  std::string types;
  for (const auto [name, value] : headers) {
    if (EqualsIgnoringCase(name, "content-encoding") && value != "identity")
      return Fail(Error::kInvalid, "it has a Content-Encoding");
    if (EqualsIgnoringCase(name, "content-type")) types += ToLower(value) + ",";
  }
  std::erase_if(types, [](char c) { return c == ' ' || c == '"'; });
  if (types != fmt::format("{},", media_type) && types != fmt::format("{};charset=utf-8,", media_type))
    return Fail(Error::kInvalid, "its Content-Type is not {} in UTF-8", media_type);
  // The parser would take it for the end.
  if (body.find('\0') != std::string_view::npos) return Fail(Error::kInvalid, "it holds a zero byte");
  return ParseJson(body, Fractions::kAsNumbers, kMaxJsonValues);
}

std::string TextOf(const Node& node) {
  if (node.Required() && !node.json()->is_string()) node.Reject("it is not a string");
  return node.String();
}

// A gateway may route on these, and never look at the body.
void CheckMirror(const http::Headers& headers, std::string_view header, const Node& node) {
  for (const auto [name, value] : headers) {
    if (EqualsIgnoringCase(name, header) && value != node.String())
      node.Reject(fmt::format("the header {} says otherwise", header));
  }
}

void ReadMcpMessage(const Node& message, const http::Headers& headers, std::vector<std::string>& tools) {
  if (TextOf(message["jsonrpc"]) != "2.0") message["jsonrpc"].Reject("it is not 2.0");
  CheckMirror(headers, "Mcp-Method", message["method"]);
  if (!message["method"]) {
    message.Keys({"jsonrpc", "id", "result", "error"});
    return;
  }
  const std::string method = TextOf(message.Keys({"jsonrpc", "id", "method", "params"})["method"]);
  if (std::ranges::count(kHarmlessMcpMethods, method) > 0) return;
  if (method != "tools/call")
    return message["method"].Reject(Quoted(method) +
                                    " is no part of the handshake, no listing and no call of a tool");
  const Node params = message["params"];
  params.Keys({"name", "arguments", "_meta", "task", "inputResponses", "requestState"});
  CheckMirror(headers, "Mcp-Name", params["name"]);
  const std::string tool = TextOf(params["name"]);
  if (!IsToolName(tool)) params["name"].Reject("it is not the name of a tool");
  if (std::ranges::count(tools, tool) == 0) tools.push_back(tool);
}

// A fetch must not carry free text.
void CheckLfsDownload(const Node& batch) {
  for (const Node& transfer : batch["transfers"].Items(8))
    transfer.Choice({"basic", "ssh", "tus", "multipart", "lfs-standalone-file", "xet"});
  batch["hash_algo"].Choice({"sha256"});
  const std::string ref = batch["ref"].Keys({"name"})["name"].String();
  if (!ref.empty() && !IsRefName(ref) && !IsRefName("refs/" + ref)) batch["ref"].Reject("it names no ref");
  for (const Node& object : batch["objects"].Items(kMaxJsonValues)) {
    object.Keys({"oid", "size"})["size"].Integer(0, INT64_MAX);
    if (!IsObjectId(TextOf(object["oid"]))) object["oid"].Reject("it is no object's id");
  }
}

}  // namespace

Result<std::vector<std::string>> ReadMcpCall(const http::Headers& headers, std::string_view body) {
  constexpr size_t kLongestBatch = kMaxNamedBytes / kMaxRefOrToolBytes;
  TRY_ASSIGN(const Json json, ParsePlainJson(headers, body, "application/json"));
  return ReadJson(json, [&](const Node& root) {
    std::vector<std::string> tools;
    for (const Node& message : json.is_array() ? root.Items(kLongestBatch) : std::vector{root})
      ReadMcpMessage(message, headers, tools);
    return tools;
  });
}

Result<LfsCall> ReadLfsCall(const http::Headers& headers, std::string_view body) {
  TRY_ASSIGN(const Json json, ParsePlainJson(headers, body, "application/vnd.git-lfs+json"));
  return ReadJson(json, [](const Node& root) {
    if (!root.Required()["operation"]) {
      root.Keys({"oid", "size", "ref", "cursor", "limit"});
      return LfsCall::kOfPush;
    }
    root.Keys({"operation", "transfers", "ref", "objects", "hash_algo"});
    if (root["operation"].Choice({"download", "upload"}) == 1) return LfsCall::kOfPush;
    CheckLfsDownload(root);
    return LfsCall::kDownload;
  });
}

}  // namespace nimbus::egress
