#include "egress-proxy/intercept/dns_listener.h"

#include <sys/socket.h>

#include "common/base/bytes.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {
namespace {

constexpr size_t kLongestDatagram = 512;
constexpr size_t kLongestMessage = 65535;

}  // namespace

// Each message stands behind two bytes of length.
class DnsListener::Connection final : public std::enable_shared_from_this<Connection>, Stream::Listener {
 public:
  Connection(Loop& loop, Fd fd, Handler& handler) : socket_(loop, std::move(fd)), handler_(handler) {
    socket_.set_listener(this);
  }

  bool closed() const { return socket_.fd() < 0; }

 private:
  void OnData(std::string_view data) override {
    std::string_view rest = input_.append(data);
    while (rest.size() >= 2 && !closed()) {
      const size_t size = ReadBigEndian(rest.substr(0, 2));
      if (rest.size() < 2 + size) break;
      ++unanswered_;
      handler_(TakeFront(rest, 2 + size).substr(2), kLongestMessage,
               [weak = weak_from_this()](std::string_view response) {
                 if (const auto self = weak.lock()) self->Send(response);
               });
    }
    input_ = std::string(rest);
  }

  void Send(std::string_view response) {
    --unanswered_;
    if (closed()) return;
    if (response.empty() || socket_.congested()) return socket_.Close();
    socket_.Write(BigEndian(response.size(), 2).append(response));
    if (finished()) socket_.Shutdown();
  }

  void OnEof() override {
    eof_ = true;
    if (finished()) socket_.Shutdown();
  }
  void OnDrain() override {
    if (finished()) socket_.Close();
  }
  void OnError(const Error& /*error*/) override {}

  bool finished() const { return eof_ && unanswered_ == 0; }

  Socket socket_;
  Handler& handler_;
  std::string input_;
  size_t unanswered_ = 0;
  bool eof_ = false;
};

DnsListener::DnsListener(Loop& loop, Fd udp, Fd tcp, Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      udp_(std::move(udp)),
      watch_(loop, udp_.get(), [this](bool, bool) { OnDatagram(); }),
      acceptor_(loop, std::move(tcp), [this](Fd fd) { OnConnection(std::move(fd)); }) {
  watch_.Want(true, false);
}

DnsListener::~DnsListener() = default;

void DnsListener::OnDatagram() {
  char query[kLongestDatagram];  // The question comes first, and nothing after it is read.
  sockaddr_storage peer{};
  socklen_t peer_size = sizeof peer;
  const ssize_t size =
      recvfrom(udp_.get(), query, sizeof query, 0, reinterpret_cast<sockaddr*>(&peer), &peer_size);
  if (size <= 0) return;
  handler_({query, static_cast<size_t>(size)}, kLongestDatagram,
           [this, peer, peer_size](std::string_view response) {
             if (response.empty()) return;
             sendto(udp_.get(), response.data(), response.size(), 0, reinterpret_cast<const sockaddr*>(&peer),
                    peer_size);
           });
}

void DnsListener::OnConnection(Fd fd) {
  connections_.remove_if([](const auto& connection) { return connection->closed(); });
  if (connections_.size() == kMaxDnsConnections) connections_.pop_front();
  connections_.push_back(std::make_shared<Connection>(loop_, std::move(fd), handler_));
}

}  // namespace nimbus::egress
