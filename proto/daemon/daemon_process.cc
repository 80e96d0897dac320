#include "proto/daemon/daemon_process.h"

#include <array>
#include <climits>
#include <csignal>

#include "common/base/json.h"
#include "common/base/text.h"
#include "proto/daemon/connect.h"

namespace nimbus::daemon {
namespace {

constexpr size_t kMaxArguments = 65536;
constexpr size_t kMaxVariables = 4096;
constexpr size_t kMaxTagBytes = 256;

// In the order of Channel.
constexpr std::array<std::string_view, 3> kChannels = {"stdout", "stderr", "pty"};
constexpr std::string_view kOutputPrefix = R"({"event":{"data":{")";

constexpr std::pair<std::string_view, int> kSignals[] = {
    {"SIGNAL_SIGTERM", SIGTERM}, {"SIGNAL_SIGKILL", SIGKILL}, {"SIGNAL_SIGINT", SIGINT},
    {"SIGNAL_SIGHUP", SIGHUP},   {"SIGNAL_SIGQUIT", SIGQUIT}, {"SIGNAL_SIGUSR1", SIGUSR1},
    {"SIGNAL_SIGUSR2", SIGUSR2}};

std::string ReadBytes(const Node& node) {
  std::optional<std::string> bytes = connect_rpc::DecodeBytes(node.String());
  if (!bytes) node.Reject("is not base64");
  return std::move(bytes).value_or("");
}

// Output as sandboxd writes it, without the JSON parser, which would take most of a client's time.
std::optional<Output> ParsePlainOutput(std::string_view message) {
  if (!message.starts_with(kOutputPrefix) || !message.ends_with("}}}")) return std::nullopt;
  const auto [name, rest] = Cut(message.substr(kOutputPrefix.size()), '"');
  if (!rest.starts_with(":\"")) return std::nullopt;
  for (size_t i = 0; i < kChannels.size(); ++i) {
    if (name != kChannels[i]) continue;
    std::optional<std::string> bytes = connect_rpc::DecodeBytes(Cut(rest.substr(2), '"').first);
    if (bytes) return Output{static_cast<Channel>(i), std::move(*bytes)};
  }
  return std::nullopt;
}

ProcessEvent ReadProcessEvent(const Node& node) {
  const Node event = node["event"].Required();
  if (event["start"]) return Started{static_cast<int>(event["start"]["pid"].Integer(1, INT_MAX))};
  if (event["end"]) return ReadExit(event["end"]["exit"].Required());
  for (size_t i = 0; i < kChannels.size(); ++i) {
    if (const Node bytes = event["data"][kChannels[i]])
      return Output{static_cast<Channel>(i), ReadBytes(bytes)};
  }
  return KeepAlive{};
}

}  // namespace

std::string EncodeStart(const StartRequest& request) {
  Json json;
  Json& process = json["process"];
  Json& arguments = process["args"] = request.command;
  if (!request.command.empty()) {
    process["cmd"] = request.command.front();
    arguments.erase(0);
  }
  process["envs"] = request.env;
  if (!request.working_dir.empty()) process["cwd"] = request.working_dir;
  if (request.terminal) {
    json["pty"]["size"]["cols"] = request.terminal->columns;
    json["pty"]["size"]["rows"] = request.terminal->rows;
  }
  if (!request.tag.empty()) json["tag"] = request.tag;
  json["stdin"] = request.open_stdin;
  return DumpJson(json);
}

std::string EncodeSendInput(int pid, std::string_view bytes, bool terminal) {
  std::string text =
      fmt::format(R"({{"process":{{"pid":{}}},"input":{{"{}":")", pid, terminal ? "pty" : "stdin");
  connect_rpc::AppendBytes(text, bytes);
  return text += R"("}})";
}

std::string EncodeCloseStdin(int pid) { return fmt::format(R"({{"process":{{"pid":{}}}}})", pid); }

std::string EncodeUpdate(int pid, TerminalSize size) {
  return fmt::format(R"({{"process":{{"pid":{}}},"pty":{{"size":{{"cols":{},"rows":{}}}}}}})", pid,
                     size.columns, size.rows);
}

std::string EncodeSendSignal(int pid, int signal) {
  return fmt::format(R"({{"process":{{"pid":{}}},"signal":{}}})", pid, signal);
}

Result<ProcessEvent> ParseProcessEvent(std::string_view message) {
  if (std::optional<Output> output = ParsePlainOutput(message)) return std::move(*output);
  constexpr std::string_view kContext = "cannot read an event of the command";
  TRY_ASSIGN(const Json json, Within(kContext, ParseJson(message)));
  return Within(kContext, ReadJson(json, ReadProcessEvent));
}

StartRequest ReadStartRequest(const Node& node) {
  StartRequest request;
  const Node process = node["process"].Required();
  request.command = process["args"].Strings(kMaxArguments);
  request.command.insert(request.command.begin(), process["cmd"].Required().String());
  for (const auto& [name, value] : process["envs"].Entries(kMaxVariables)) {
    if (name.empty() || name.find('=') != name.npos || name.find('\0') != name.npos) {
      value.Reject("cannot be the name of a variable");
    }
    request.env[name] = value.String();
  }
  request.working_dir = process["cwd"].String();
  if (node["pty"]) request.terminal = ReadTerminalSize(node["pty"]);
  request.tag = node["tag"].String();
  if (request.tag.size() > kMaxTagBytes) node["tag"].Reject(fmt::format("is over {} bytes", kMaxTagBytes));
  // Clients from before this field expect to be able to write.
  request.open_stdin = node["stdin"].Bool(true);
  return request;
}

Selector ReadSelector(const Node& process) {
  Selector selector{static_cast<int>(process["pid"].Integer(0, INT_MAX)), process["tag"].String()};
  if (selector.pid == 0 && selector.tag.empty()) process.Reject("needs a pid or a tag");
  return selector;
}

TerminalSize ReadTerminalSize(const Node& pty) {
  const TerminalSize usual;
  return {static_cast<uint16_t>(pty["size"]["cols"].Integer(0, UINT16_MAX, usual.columns)),
          static_cast<uint16_t>(pty["size"]["rows"].Integer(0, UINT16_MAX, usual.rows))};
}

std::string ReadInput(const Node& input) {
  return ReadBytes(input.Required()[input["pty"] ? "pty" : "stdin"]);
}

int ReadSignal(const Node& signal) {
  const std::string text = signal.Required().String();
  for (const auto& [name, number] : kSignals) {
    if (text == name || ParseInteger<int>(text) == number) return number;
  }
  signal.Reject("is not one of SIGNAL_SIGTERM, SIGKILL, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2");
  return 0;
}

std::string EncodeStarted(int pid) { return fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", pid); }

std::string EncodeEnd(const Exit& exit) {
  Json json;
  Json& end = json["event"]["end"];
  end["exitCode"] = exit.code;
  end["exited"] = exit.signal == 0;
  end["status"] =
      exit.signal == 0 ? fmt::format("exit status {}", exit.code) : fmt::format("signal {}", exit.signal);
  if (!exit.message.empty()) end["error"] = exit.message;
  end["exit"] = ToJson(exit);
  return DumpJson(json);
}

std::string EncodeOutput(Channel channel, std::string_view bytes, uint64_t offset, uint64_t skipped) {
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 128);
  text.append(kOutputPrefix).append(kChannels[static_cast<size_t>(channel)]).append("\":\"");
  connect_rpc::AppendBytes(text, bytes);
  text += fmt::format(R"(","offset":"{}")", offset);
  if (skipped != 0) text += fmt::format(R"(,"skipped":"{}")", skipped);
  return text += "}}}";
}

}  // namespace nimbus::daemon
