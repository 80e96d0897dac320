// What `sudo`, which is sandboxd under that name, and the real sandboxd say to each other on a Unix socket.
//
// The client sends one byte with four descriptors: the command's three streams, and a file that holds the
// rest of its request, as fields that begin with a letter and end in NUL. Each further byte is a signal for
// the command. The answer is its exit code in one byte, and then any message.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/io/fd.h"
#include "proto/namespace/workload.h"

namespace nimbus::sandboxd {

inline constexpr char kSudoFolder[] = "/run/nimbus";
inline constexpr char kSudoSocket[] = "/run/nimbus/sudo";

struct SudoRequest {
  std::vector<std::string> command;
  Environment env;
  std::string working_dir;
  std::string user = "root";
  bool terminal = false;  // The streams are a new terminal, which the command is to control.
  std::array<Fd, 3> streams;
};

Result<> SendSudoRequest(int socket, const SudoRequest& request);

// The socket is readable, and what comes is untrusted.
Result<SudoRequest> ReceiveSudoRequest(int socket);

}  // namespace nimbus::sandboxd
