#include "sandboxd/api/wire.h"

#include "common/base/json.h"
#include "proto/daemon/connect.h"
#include "sandboxd/process/commands.h"

namespace nimbus::sandboxd {

Result<> ReadMessage(std::string_view text, const std::function<void(const Node&)>& read) {
  constexpr std::string_view kContext = "cannot read the request";
  TRY_ASSIGN(const Json json, Within(kContext, ParseJson(text.empty() ? "{}" : text)));
  Reader reader(json);
  read(reader.root());
  TRY(Within(kContext, reader.Finish(true)));
  return {};
}

std::string Encode(const daemon::Status& status) { return DumpJson(ToJson(status)); }
std::string Encode(const daemon::Event& event) { return DumpJson(ToJson(event)); }
std::string Encode(const daemon::Stats& stats) { return DumpJson(ToJson(stats)); }

std::string EncodeRefusal(const Error& error, int status, bool as_connect) {
  const std::string_view name = status == 401 ? "unauthenticated" : connect_rpc::CodeName(error.kind);
  Json json;
  json[as_connect ? "code" : "error"] = name;
  if (!as_connect) json["code"] = status;
  json["message"] = error.message;
  return DumpJson(json);
}

std::string EncodeRunning(const Commands& commands) {
  Json json;
  Json& processes = json["processes"] = Json::array();
  for (auto command = commands.all().rbegin(); command != commands.all().rend(); ++command) {
    if (command->job->pid() == 0 || command->job->exit()) continue;
    const daemon::StartRequest& request = command->request;
    Json& process = processes.emplace_back();
    process["pid"] = command->job->pid();
    if (!request.tag.empty()) process["tag"] = request.tag;
    Json& config = process["config"];
    config["cmd"] = request.command.front();
    config["args"] = std::vector(request.command.begin() + 1, request.command.end());
    config["envs"] = request.env;
    if (!request.working_dir.empty()) config["cwd"] = request.working_dir;
  }
  return DumpJson(json);
}

}  // namespace nimbus::sandboxd
