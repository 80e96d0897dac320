#include "sandboxd/api/call.h"

#include "common/base/crypto.h"
#include "common/base/text.h"
#include "sandboxd/api/wire.h"

namespace nimbus::sandboxd {

constexpr std::string_view kJson = "application/json";

std::optional<std::string> Call::Parameter(std::string_view name) const {
  return http::QueryParameter(head.query(), name);
}

Result<std::optional<uint64_t>> Call::NumberParameter(std::string_view name) const {
  const std::optional<std::string> text = Parameter(name);
  if (!text) return std::nullopt;
  if (const auto number = ParseInteger<uint64_t>(*text)) return number;
  return Fail(Error::kInvalid, "the parameter {} is {}, not a number of 0 or more", name, Quoted(*text));
}

Result<std::string> Call::UserName() const {
  if (std::string name = Parameter("username").value_or(""); !name.empty()) return name;
  const auto [scheme, encoded] = Cut(head.headers.Get("Authorization").value_or(""), ' ');
  if (!EqualsIgnoringCase(scheme, "Basic")) return "";
  const std::optional<std::string> pair = DecodeBase64(Trim(encoded));
  if (!pair) return Fail(Error::kInvalid, "cannot read the user's name: Authorization is not base64");
  return std::string(Cut(*pair, ':').first);
}

Result<Call::Place> Call::Locate(std::string_view path) const {
  if (path.find('\0') != path.npos) return Fail(Error::kInvalid, "the path {} has a NUL byte", Quoted(path));
  TRY_ASSIGN(const Settings* settings, sandbox.settings());
  TRY_ASSIGN(const std::string name, UserName());
  TRY_ASSIGN(const User user, settings->FindUser(name));
  return Place{user, settings->Resolve(path, user)};
}

Result<> Call::Reply(std::string_view json) const {
  http::Reply(responder, json.empty() ? 204 : 200, json.empty() ? "" : kJson, json);
  return {};
}

void Call::Refuse(const Error& error, int status) const {
  const bool is_connect = head.path().starts_with("/process.") || head.path().starts_with("/filesystem.");
  if (status == 0) status = is_connect && error.kind == Error::kExhausted ? 429 : http::StatusFor(error.kind);
  http::Reply(responder, status, kJson, EncodeRefusal(error, status, is_connect));
}

}  // namespace nimbus::sandboxd
