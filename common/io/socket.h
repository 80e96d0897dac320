#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/base/address.h"
#include "common/io/buffer.h"
#include "common/io/fd.h"
#include "common/io/loop.h"
#include "common/io/stream.h"

namespace nimbus {

// A TCP or Unix connection.
class Socket final : public Stream {
 public:
  Socket(Loop& loop, Fd connected);

  // Starts to connect; OnOpen or OnError tells how it went. A `mark` goes on its packets.
  static std::unique_ptr<Socket> Connect(Loop& loop, const SocketAddress& address, uint32_t mark = 0);

  int fd() const { return fd_.get(); }

  void Write(std::string_view data) override;
  size_t queued() const override { return out_.size(); }
  void Pause(bool paused) override;
  void Unread(std::string_view data) override;
  void Shutdown() override;
  void Close() override;
  void Reset() override;

 private:
  void OnReady(bool readable, bool writable);
  void Advance();
  void Read();
  void Flush();
  void Watch();
  void Break(const Error& error);

  Fd fd_;
  FdWatch watch_;
  Task advance_;
  Buffer out_;
  std::string unread_;
  std::optional<Error> failure_;  // Found where the listener could not be called.
  int write_errno_ = 0;
  bool connecting_ = false;
  bool paused_ = false;
  bool reading_ = true;  // Stays on after Pause until data really comes, which saves two system calls.
  bool blocked_ = false;
  bool eof_ = false;
  bool shutdown_due_ = false;
  bool shut_down_ = false;
};

// A non-blocking socket, which becomes writable once it has connected or failed to.
Result<Fd> StartConnecting(const SocketAddress& address, uint32_t mark = 0);

// A listening stream socket. A Unix socket replaces a stale file at its path.
Result<Fd> Listen(const SocketAddress& address);
Result<Fd> BindUdp(const IpPort& address);
std::optional<IpPort> LocalAddress(int fd);

// Puts `mark` on the socket's packets, for nftables to match. Needs CAP_NET_ADMIN.
[[nodiscard]] bool SetMark(int fd, uint32_t mark);

// Blocks. IPv4 if the name has it, since that is where a server on "localhost" listens.
Result<IpPort> Resolve(const std::string& host, uint16_t port);

// Takes connections from a listening socket. Out of descriptors, it turns newcomers away and recovers.
class Acceptor {
 public:
  Acceptor(Loop& loop, Fd listening, std::function<void(Fd)> on_connection);

 private:
  void Accept();

  Fd fd_;
  Fd spare_;
  std::function<void(Fd)> on_connection_;
  FdWatch watch_;
};

}  // namespace nimbus
