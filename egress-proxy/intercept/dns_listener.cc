#include "egress-proxy/intercept/dns_listener.h"

#include <sys/socket.h>

namespace nimbus::egress {

// Each message stands behind two bytes of length.
class DnsListener::Connection final : Stream::Listener {
 public:
  Connection(Loop& loop, Fd fd, SyntheticNames& names) : socket_(loop, std::move(fd)), names_(names) {
    socket_.set_listener(this);
  }

  bool closed() const { return socket_.fd() < 0; }

 private:
  void OnData(std::string_view data) override {
    std::string_view rest = input_.append(data);
    while (rest.size() >= 2) {
      const size_t size = static_cast<uint8_t>(rest[0]) << 8 | static_cast<uint8_t>(rest[1]);
      if (rest.size() < 2 + size) break;
      const std::string answer = AnswerDns(rest.substr(2, size), names_);
      if (answer.empty() || socket_.congested()) return socket_.Close();
      socket_.Write(std::string{static_cast<char>(answer.size() >> 8), static_cast<char>(answer.size())} +
                    answer);
      rest.remove_prefix(2 + size);
    }
    input_ = std::string(rest);
  }
  void OnEof() override {
    eof_ = true;
    socket_.Shutdown();
  }
  void OnDrain() override {
    if (eof_) socket_.Close();
  }
  void OnError(const Error& /*error*/) override {}

  Socket socket_;
  SyntheticNames& names_;
  std::string input_;
  bool eof_ = false;
};

DnsListener::DnsListener(Loop& loop, Fd udp, Fd tcp, SyntheticNames& names)
    : loop_(loop),
      names_(names),
      udp_(std::move(udp)),
      watch_(loop, udp_.get(), [this](bool, bool) { OnDatagram(); }),
      acceptor_(loop, std::move(tcp), [this](Fd fd) { OnConnection(std::move(fd)); }) {
  watch_.Want(true, false);
}

DnsListener::~DnsListener() = default;

void DnsListener::OnDatagram() {
  char query[512];  // The question comes first, and nothing after it is read.
  sockaddr_storage peer{};
  socklen_t peer_size = sizeof peer;
  const ssize_t size =
      recvfrom(udp_.get(), query, sizeof query, 0, reinterpret_cast<sockaddr*>(&peer), &peer_size);
  const std::string answer = size > 0 ? AnswerDns({query, static_cast<size_t>(size)}, names_) : "";
  if (answer.empty()) return;
  sendto(udp_.get(), answer.data(), answer.size(), 0, reinterpret_cast<sockaddr*>(&peer), peer_size);
}

void DnsListener::OnConnection(Fd fd) {
  connections_.remove_if([](const Connection& connection) { return connection.closed(); });
  if (connections_.size() == kMaxDnsConnections) connections_.pop_front();
  connections_.emplace_back(loop_, std::move(fd), names_);
}

}  // namespace nimbus::egress
