#include "cli/client/api_client.h"

#include "common/base/text.h"
#include "common/io/socket.h"
#include "common/io/tls.h"
#include "proto/reader/json_text.h"

namespace nimbus {
namespace {

Result<http::Endpoint> ParseUrl(std::string_view url) {
  const auto [scheme, rest] = Cut(url, ':');
  if (scheme == "unix") return http::Endpoint{UnixPath{std::string(rest)}};
  const auto [authority, path] = Cut(rest.starts_with("//") ? rest.substr(2) : "", '/');
  const std::optional<HostAndPort> parts = SplitHostPort(authority);
  if ((scheme != "http" && scheme != "https") || authority.empty() || !parts || !path.empty()) {
    return Fail(Error::kInvalid, "write it as http://HOST:PORT, https://HOST or unix:PATH");
  }
  http::Endpoint endpoint{.host = std::string(parts->host)};
  TRY_ASSIGN(endpoint.address, Resolve(endpoint.host, parts->port.value_or(scheme == "https" ? 443 : 80)));
  if (scheme == "https") {
    endpoint.tls = NewClientContext();
    TrustSystemRoots(endpoint.tls.get());
  }
  return endpoint;
}

}  // namespace

Result<SandboxName> SandboxName::Parse(std::string_view text) {
  const auto [name_space, key] = Cut(text, '/');
  if (!IsName(name_space) || key.empty()) {
    return Fail(Error::kInvalid, "cannot read {} as a sandbox; write NAMESPACE/KEY", Quoted(text));
  }
  TRY(api::CheckKey(key.starts_with('.') ? key.substr(1) : key));  // A dot comes before an id.
  return SandboxName{std::string(name_space), std::string(key)};
}

std::string SandboxName::Path() const { return NamespacePath(name_space) + "/sandboxes/" + key; }

std::string NamespacePath(std::string_view name) { return "/v1/namespaces/" + PercentEncode(name); }

Result<ApiClient> ApiClient::FromEnvironment() {
  const char* url = getenv("NIMBUS_URL");
  const char* key = getenv("NIMBUS_API_KEY");
  if (key == nullptr) {
    return Fail(Error::kInvalid,
                "cannot call the server: set NIMBUS_API_KEY; `nimbus serve` writes a key to DIR/api-key");
  }
  ApiClient client;
  client.key_ = Secret(Trim(key));
  TRY_ASSIGN(http::Endpoint endpoint,
             Within("cannot use NIMBUS_URL", ParseUrl(url ? url : fmt::format("http://{}", kDefaultListen))));
  client.http_ = http::Client(std::move(endpoint));
  return client;
}

http::RequestHead ApiClient::Head(std::string method, std::string target) const {
  return {.method = std::move(method),
          .target = std::move(target),
          .headers = {{"Authorization", fmt::format("Bearer {}", key_.Reveal())}}};
}

Result<std::string> ApiClient::Call(std::string method, std::string target, const std::string& json,
                                    const std::function<void(const std::string&)>& on_progress) const {
  http::RequestHead head = Head(std::move(method), std::move(target));
  if (!json.empty()) head.headers.Add("Content-Type", "application/json");
  if (on_progress) head.headers.Add(api::kProgressHeader, "1");
  const auto on_head = [&](const http::ResponseHead& answer) {
    const std::optional<std::string_view> text = answer.headers.Get(api::kProgressHeader);
    if (text && on_progress) on_progress(std::string(*text));
  };
  TRY_ASSIGN(
      http::Response response,
      RunTransfer(http_,
                  {.head = std::move(head), .body = json, .on_head = on_head, .max_kept_bytes = SIZE_MAX}));
  return std::move(response.body);
}

Result<api::Sandbox> ApiClient::Get(const SandboxName& name) const {
  TRY_ASSIGN(const std::string text, Call("GET", name.Path()));
  return ReadJsonText(text, api::ReadSandbox);
}

Result<DaemonClient> ApiClient::Connect(const SandboxName& name) const {
  TRY_ASSIGN(const api::Sandbox sandbox, Get(name));
  if (!sandbox.termination_reason.empty()) {
    return Fail(Error::kConflict, "sandbox {}/{} has ended ({}): {}", name.name_space, name.key,
                sandbox.termination_reason, sandbox.termination_message);
  }
  return DaemonClient(http_,
                      {{api::kSandboxIdHeader, sandbox.id}, {daemon::kTokenHeader, sandbox.access_token}});
}

}  // namespace nimbus
