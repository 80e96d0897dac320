#include "controlplane/providers/docker/client.h"

#include "common/base/crypto.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/process.h"
#include "proto/reader/json_text.h"

namespace nimbus::docker {
namespace {

constexpr std::string_view kUnixScheme = "unix://";

Result<std::string> ReadSettings(const std::string& name) {
  const std::string folder = Variable("DOCKER_CONFIG");
  return ReadFile((folder.empty() ? Variable("HOME") + "/.docker" : folder) + "/" + name, 1 << 20);
}

// Empty if the user has no such setting.
std::string Setting(const std::function<Node(const Node&)>& find) {
  return ReadJsonText(ReadSettings("config.json").value_or("{}"),
                      [&](const Node& root) { return find(root).String(); })
      .value_or("");
}

Result<std::string> ChosenHost() {
  if (std::string host = Variable("DOCKER_HOST"); !host.empty()) return host;
  std::string context = Variable("DOCKER_CONTEXT");
  if (context.empty()) context = Setting([](const Node& root) { return root["currentContext"]; });
  if (context.empty() || context == "default") return "/var/run/docker.sock";
  TRY_ASSIGN(const std::string meta,
             Within("the context " + Quoted(context),
                    ReadSettings(fmt::format("contexts/meta/{}/meta.json", EncodeHex(Sha256(context))))));
  return ReadJsonText(
      meta, [](const Node& root) { return root["Endpoints"]["docker"]["Host"].Required().String(); });
}

}  // namespace

Result<Client> Client::Find(const std::string& socket, Duration timeout) {
  Client client;
  client.timeout_ = timeout;
  TRY_ASSIGN(client.socket_, socket.empty() ? ChosenHost() : socket);
  if (client.socket_.starts_with(kUnixScheme)) client.socket_.erase(0, kUnixScheme.size());
  client.http_ = http::Client({UnixPath{client.socket_}}, engine::kIdleConnections);
  if (client.socket_.find("://") == std::string::npos) return client;
  return Fail(Error::kInvalid,
              "{} is not a Unix socket; the engine must be on this machine, since sandboxes are reached on "
              "its bridge",
              Quoted(client.socket_));
}

Result<std::string> Client::Call(engine::Request request) const {
  if (request.timeout == Duration()) request.timeout = timeout_;
  return Within("cannot reach Docker at " + socket_, engine::Send(http_, request)).and_then(engine::BodyOf);
}

std::string RegistryAuth(const std::string& repository) {
  const auto [first, rest] = Cut(repository, '/');
  const bool named =
      !rest.empty() && (first.find_first_of(".:") != std::string_view::npos || first == "localhost");
  const std::string registry(named && first != "docker.io" ? first : "https://index.docker.io/v1/");
  const std::string login =
      DecodeBase64(Setting([&](const Node& root) { return root["auths"][registry]["auth"]; })).value_or("");
  const auto [user, password] = Cut(login, ':');
  std::string header = EncodeBase64(DumpJson({{"username", user}, {"password", password}}), Base64::kUrl);
  return header.append((4 - header.size() % 4) % 4, '=');
}

}  // namespace nimbus::docker
