// The messages of E2B's process.Process service, as JSON text, with Nimbus's further fields.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "proto/daemon/daemon.h"

namespace nimbus::daemon {

struct TerminalSize {
  uint16_t columns = 80;
  uint16_t rows = 24;
};

struct StartRequest {
  std::vector<std::string> command;  // `cmd`, then `args`.
  Environment env;
  std::string working_dir;
  std::optional<TerminalSize> terminal;
  std::string tag;
  bool open_stdin = false;
};

// By pid if that is not 0, otherwise by tag.
struct Selector {
  int pid = 0;
  std::string tag;
};

enum class Channel : uint8_t { kStdout, kStderr, kTerminal };

struct Started {
  int pid = 0;
};
struct Output {
  Channel channel = Channel::kStdout;
  std::string bytes;
};
struct KeepAlive {};

// One message of a Start or Connect stream.
using ProcessEvent = std::variant<Started, Output, Exit, KeepAlive>;

// For clients. Only Start's request goes in a frame.
std::string EncodeStart(const StartRequest& request);
std::string EncodeSendInput(int pid, std::string_view bytes, bool terminal);
std::string EncodeCloseStdin(int pid);
std::string EncodeUpdate(int pid, TerminalSize size);
std::string EncodeSendSignal(int pid, int signal);
Result<ProcessEvent> ParseProcessEvent(std::string_view message);

// For sandboxd.
StartRequest ReadStartRequest(const Node& node);
Selector ReadSelector(const Node& process);
TerminalSize ReadTerminalSize(const Node& pty);
std::string ReadInput(const Node& input);
int ReadSignal(const Node& signal);

inline constexpr std::string_view kKeepAliveEvent = R"({"event":{"keepalive":{}}})";
std::string EncodeStarted(int pid);
std::string EncodeEnd(const Exit& exit);

// `offset` counts the bytes of all channels before these. With `skipped`, that many bytes before `offset`
// are lost, and `bytes` is a notice of it that is no part of the output.
std::string EncodeOutput(Channel channel, std::string_view bytes, uint64_t offset, uint64_t skipped = 0);

}  // namespace nimbus::daemon
