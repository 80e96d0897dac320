#pragma once

#include <functional>
#include <list>
#include <memory>

#include "common/io/socket.h"

namespace nimbus::egress {

// Carries DNS messages over UDP and TCP.
class DnsListener {
 public:
  // Takes the response, or nothing for a message that deserves none. Not to be called once the listener is
  // gone.
  using Reply = std::function<void(std::string_view response)>;
  // `query` is untrusted, and the response may have `limit` bytes. It may come later.
  using Handler = std::function<void(std::string_view query, size_t limit, Reply reply)>;

  DnsListener(Loop& loop, Fd udp, Fd tcp, Handler handler);
  ~DnsListener();

 private:
  class Connection;

  void OnDatagram();
  void OnConnection(Fd fd);

  Loop& loop_;
  Handler handler_;
  Fd udp_;
  FdWatch watch_;
  std::list<std::shared_ptr<Connection>> connections_;
  Acceptor acceptor_;
};

}  // namespace nimbus::egress
