#include "proto/proxy/approval.h"

#include <array>

#include "common/base/json.h"

namespace nimbus {

std::string Approval::Url() const {
  const std::string name = host.find(':') != std::string::npos ? "[" + host + "]" : host;
  const std::string port_text = port == (tls ? 443 : 80) ? "" : fmt::format(":{}", port);
  return fmt::format("{}://{}{}{}", tls ? "https" : "http", name, port_text, path);
}

Json ToJson(const Approval& approval) {
  Json json = Json::object();
  json["id"] = approval.id;
  json["method"] = approval.method;
  json["tls"] = approval.tls;
  json["host"] = approval.host;
  json["port"] = approval.port;
  json["path"] = approval.path;
  json["query"] = approval.query;
  json["headers"] = approval.headers;
  json["bodyBytes"] = approval.body_bytes;
  json["bodyStart"] = approval.body_start;
  json["bodySha256"] = approval.body_sha256;
  json["since"] = approval.since;
  json["waiting"] = approval.waiting;
  if (!approval.refs.empty()) json["refs"] = approval.refs;
  if (!approval.deleted_refs.empty()) json["deletedRefs"] = approval.deleted_refs;
  if (!approval.tools.empty()) json["tools"] = approval.tools;
  if (approval.always) {
    const char* list = approval.always->rules.empty() ? "grants" : "rules";
    json["always"]["egress"][list] = ToJson(*approval.always)["egress"][list];
  }
  return json;
}

Approval ReadApproval(const Node& object) {
  // A body may hold NUL, which Node::String refuses.
  const Json* body_start = object["bodyStart"].json();
  Approval approval{.id = object["id"].Required().String(),
                    .method = object["method"].String(),
                    .tls = object["tls"].Bool(true),
                    .host = object["host"].String(),
                    .port = static_cast<uint16_t>(object["port"].Integer(0, UINT16_MAX)),
                    .path = object["path"].String(),
                    .query = object["query"].String(),
                    .headers = object["headers"].Strings(SIZE_MAX),
                    .body_bytes = static_cast<uint64_t>(object["bodyBytes"].Integer(0, INT64_MAX)),
                    .body_sha256 = object["bodySha256"].String(),
                    .since = object["since"].String(),
                    .waiting = static_cast<uint64_t>(object["waiting"].Integer(0, INT64_MAX)),
                    .refs = object["refs"].Strings(SIZE_MAX),
                    .deleted_refs = object["deletedRefs"].Strings(SIZE_MAX),
                    .tools = object["tools"].Strings(SIZE_MAX)};
  if (body_start != nullptr && body_start->is_string()) approval.body_start = body_start->get<std::string>();
  if (object["always"]) approval.always = ReadPolicy(object["always"]);
  return approval;
}

std::string_view Name(Verdict verdict) {
  return std::array{"once", "always", "deny"}.at(static_cast<size_t>(verdict));
}

Verdict ReadVerdict(const Node& object) {
  return static_cast<Verdict>(object["decision"].Required().Choice({"once", "always", "deny"}));
}

}  // namespace nimbus
