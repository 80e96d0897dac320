#include "sandboxd/sudo/protocol.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cstring>

#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus::sandboxd {
namespace {

constexpr size_t kMaxSudoRequestBytes = 4 << 20;

// One byte, and room for the descriptors that travel with it.
struct Envelope {
  using Descriptors = std::array<int, 4>;

  Envelope() = default;
  Envelope(const Envelope&) = delete;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

void AddField(std::string& text, char tag, std::string_view value) {
  text += tag;
  text += value;
  text += '\0';
}

}  // namespace

Result<> SendSudoRequest(int socket, const SudoRequest& request) {
  std::string text;
  AddField(text, 'u', request.user);
  AddField(text, 'd', request.working_dir);
  if (request.terminal) AddField(text, 't', "");
  for (const auto& [name, value] : request.env) AddField(text, 'v', fmt::format("{}={}", name, value));
  for (const std::string& argument : request.command) AddField(text, 'a', argument);
  const Fd file(memfd_create("sudo", MFD_CLOEXEC));
  TRY(WriteAll(file.get(), text));

  Envelope envelope;
  const Envelope::Descriptors fds = {request.streams[0].get(), request.streams[1].get(),
                                     request.streams[2].get(), file.get()};
  cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), fds.data(), sizeof fds);
  if (sendmsg(socket, &envelope.message, MSG_NOSIGNAL) != 1) return FailErrno("cannot ask sandboxd");
  return {};
}

Result<SudoRequest> ReceiveSudoRequest(int socket) {
  Envelope envelope;
  const ssize_t received = recvmsg(socket, &envelope.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  const cmsghdr* const header = received == 1 ? CMSG_FIRSTHDR(&envelope.message) : nullptr;
  Envelope::Descriptors fds = {-1, -1, -1, -1};
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS)
    std::memcpy(fds.data(), CMSG_DATA(header), std::min(sizeof fds, header->cmsg_len - CMSG_LEN(0)));
  SudoRequest request{.streams = {Fd(fds[0]), Fd(fds[1]), Fd(fds[2])}};
  const Fd file(fds[3]);
  // Only a file in memory has seals, and reading any other could block.
  if (fcntl(file.get(), F_GET_SEALS) < 0 || lseek(file.get(), 0, SEEK_SET) != 0)
    return Fail(Error::kInvalid, "the request is malformed");
  TRY_ASSIGN(const std::string text, ReadAll(file.get(), kMaxSudoRequestBytes));
  for (const std::string_view field : Split(text, '\0')) {
    if (field.empty()) continue;
    const std::string_view value = field.substr(1);
    if (field[0] == 'u') request.user = value;
    if (field[0] == 'd') request.working_dir = value;
    if (field[0] == 't') request.terminal = true;
    if (field[0] == 'v') request.env.emplace(Cut(value, '='));
    if (field[0] == 'a') request.command.emplace_back(value);
  }
  if (request.command.empty()) return Fail(Error::kInvalid, "there is no command");
  return request;
}

}  // namespace nimbus::sandboxd
