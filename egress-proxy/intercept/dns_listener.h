#pragma once

#include <list>

#include "common/io/socket.h"
#include "egress-proxy/intercept/dns.h"

namespace nimbus::egress {

// Serves AnswerDns over UDP and TCP.
class DnsListener {
 public:
  DnsListener(Loop& loop, Fd udp, Fd tcp, SyntheticNames& names);
  ~DnsListener();

 private:
  class Connection;

  void OnDatagram();
  void OnConnection(Fd fd);

  Loop& loop_;
  SyntheticNames& names_;
  Fd udp_;
  FdWatch watch_;
  std::list<Connection> connections_;
  Acceptor acceptor_;
};

}  // namespace nimbus::egress
