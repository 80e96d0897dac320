#include "controlplane/providers/kubernetes/kubeconfig.h"

#include <filesystem>

#include "common/base/address.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "proto/reader/document.h"
#include "proto/reader/json_text.h"

namespace nimbus::kubernetes {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr size_t kMaxEntries = 10000;
const std::string kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount/";

struct File {
  fs::path path;
  Json document;
};

// To kubectl, an empty text is no setting.
std::string TextOr(const Node& node, const std::string& fallback) {
  const std::string text = node.String();
  return text.empty() ? fallback : text;
}

bool IsSet(const Node& node) { return !node.String().empty(); }

// Reads the entry of that name from the first file that has one, as kubectl merges them.
Result<> ReadEntry(const std::vector<File>& files, const std::string& kind, const std::string& name,
                   const std::function<void(const Node&, const fs::path& folder)>& read) {
  for (const File& file : files) {
    TRY_ASSIGN(const bool found, Within(file.path.native(), ReadJson(file.document, [&](const Node& root) {
                                          for (const Node& entry : root[kind + "s"].Items(kMaxEntries)) {
                                            if (entry["name"].String() != name) continue;
                                            read(entry[kind], file.path.parent_path());
                                            return true;
                                          }
                                          return false;
                                        })));
    if (found) return {};
  }
  return Fail(Error::kInvalid, "the kubeconfig has no {} {}", kind, Quoted(name));
}

// KEY-data, or the file that KEY names.
std::string ReadPem(const Node& entry, const std::string& key, const fs::path& folder) {
  if (const Node data = entry[key + "-data"]; IsSet(data)) {
    const std::optional<std::string> decoded = DecodeBase64(Trim(data.String()));
    if (!decoded) data.Reject("it is not base64");
    return decoded.value_or("");
  }
  if (!IsSet(entry[key])) return "";
  const Result<std::string> content = ReadFile(folder / entry[key].String(), kMaxFileBytes);
  if (!content) entry[key].Reject(content.error().message);
  return content.value_or("");
}

void ReadCluster(const Node& cluster, const fs::path& folder, Access& access) {
  const std::string url = cluster["server"].Required().String();
  const auto [authority, path] = Cut(url.starts_with("https://") ? std::string_view(url).substr(8) : "", '/');
  const std::optional<HostAndPort> parts = SplitHostPort(authority);
  if (authority.empty() || !parts) return cluster["server"].Reject("write it as https://HOST[:PORT]");
  access.host = parts->host;
  access.port = parts->port.value_or(443);
  if (!path.empty()) access.path_prefix = fmt::format("/{}", path.substr(0, path.find_last_not_of('/') + 1));
  access.certified_name = TextOr(cluster["tls-server-name"], access.host);
  access.ca_pem = ReadPem(cluster, "certificate-authority", folder);
  if (IsSet(cluster["proxy-url"]))
    cluster["proxy-url"].Reject("the cluster must be reached directly, as its pods are");
  if (const Node insecure = cluster["insecure-skip-tls-verify"]; insecure.Bool(false))
    insecure.Reject("each proxy's keys come through this connection; give certificate-authority instead");
}

void ReadPlugin(const Node& exec, const fs::path& folder, Access& access) {
  const std::string program = exec["command"].Required().String();
  access.plugin = exec["args"].Strings(kMaxEntries);
  access.plugin.insert(access.plugin.begin(),
                       program.find('/') == std::string::npos ? program : (folder / program).string());
  const Json request = {{"kind", "ExecCredential"},
                        {"apiVersion", exec["apiVersion"].Required().String()},
                        {"spec", {{"interactive", false}}}};
  access.plugin_env = {"KUBERNETES_EXEC_INFO=" + DumpJson(request)};
  for (const Node& variable : exec["env"].Items(kMaxEntries))
    access.plugin_env.push_back(variable["name"].Required().String() + "=" + variable["value"].String());
}

void ReadUser(const Node& user, const fs::path& folder, Access& access) {
  constexpr char kWays[] = "nimbus takes a token, a client certificate or an exec plugin";
  if (user["auth-provider"]) user["auth-provider"].Reject(kWays);
  for (const char* key : {"username", "as"}) {
    if (IsSet(user[key])) user[key].Reject(kWays);
  }
  access.fixed = {Secret(user["token"].String()), ReadPem(user, "client-certificate", folder),
                  Secret(ReadPem(user, "client-key", folder))};
  if (IsSet(user["tokenFile"])) access.token_file = folder / user["tokenFile"].String();
  if (user["exec"]) ReadPlugin(user["exec"], folder, access);
}

Result<Access> FromFiles(const std::vector<std::string>& paths) {
  std::vector<File> files;
  std::string context;
  for (const std::string& path : paths) {
    TRY_ASSIGN(Json document, Within("cannot load " + path, LoadDocument(path)));
    TRY_ASSIGN(
        const std::string current,
        Within(path, ReadJson(document, [](const Node& root) { return root["current-context"].String(); })));
    if (context.empty()) context = current;
    files.push_back({fs::absolute(path), std::move(document)});
  }
  if (context.empty())
    return Fail(Error::kInvalid,
                "the kubeconfig has no current-context; choose one with kubectl config use-context");
  Access access;
  std::string cluster;
  std::string user;
  TRY(ReadEntry(files, "context", context, [&](const Node& entry, const fs::path&) {
    cluster = entry["cluster"].Required().String();
    user = entry["user"].Required().String();
    access.name_space = TextOr(entry["namespace"], "default");
  }));
  TRY(ReadEntry(files, "cluster", cluster,
                [&](const Node& entry, const fs::path& folder) { ReadCluster(entry, folder, access); }));
  TRY(ReadEntry(files, "user", user,
                [&](const Node& entry, const fs::path& folder) { ReadUser(entry, folder, access); }));
  return access;
}

Result<Access> FromPod() {
  Access access{.host = Variable("KUBERNETES_SERVICE_HOST"),
                .port = ParseInteger<uint16_t>(Variable("KUBERNETES_SERVICE_PORT")).value_or(443),
                .token_file = kAccountFolder + "token"};
  if (access.host.empty())
    return Fail(Error::kNotFound, "there is no kubeconfig; set KUBECONFIG, or write kubernetes:FILE");
  access.certified_name = access.host;
  TRY_ASSIGN(access.ca_pem, ReadFile(kAccountFolder + "ca.crt", kMaxFileBytes));
  TRY_ASSIGN(const std::string name_space, ReadFile(kAccountFolder + "namespace", kMaxFileBytes));
  access.name_space = Trim(name_space);
  return access;
}

}  // namespace

Result<Access> Access::Find(const std::string& kubeconfig) {
  if (!kubeconfig.empty()) return FromFiles({kubeconfig});
  std::string listed = Variable("KUBECONFIG");
  if (listed.empty()) listed = Variable("HOME") + "/.kube/config";
  std::vector<std::string> paths;
  for (const std::string_view path : Split(listed, ':')) {
    std::error_code error;
    if (Exists(std::string(path)) && fs::file_size(path, error) != 0) paths.emplace_back(path);
  }
  return paths.empty() ? FromPod() : FromFiles(paths);
}

Result<Credentials> Access::LogIn() const {
  Credentials credentials = fixed;
  if (!token_file.empty()) {
    TRY_ASSIGN(const std::string token, ReadFile(token_file, kMaxFileBytes));
    credentials.token = Secret(Trim(token));
  }
  if (plugin.empty()) return credentials;
  TRY_ASSIGN(const std::string answer, RunProgram(plugin, std::chrono::seconds(30), {}, plugin_env));
  return Within("cannot read the answer of " + plugin[0], ReadJsonText(answer, [](const Node& root) {
                  const Node status = root["status"].Required();
                  return Credentials{Secret(status["token"].String()),
                                     status["clientCertificateData"].String(),
                                     Secret(status["clientKeyData"].String())};
                }));
}

}  // namespace nimbus::kubernetes
