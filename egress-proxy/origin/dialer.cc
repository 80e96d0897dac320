#include "egress-proxy/origin/dialer.h"

#include <ifaddrs.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <list>

#include "common/base/crypto.h"
#include "common/io/socket.h"

namespace nimbus::egress {
namespace {

// How long one address gets before the next is tried beside it (RFC 8305).
constexpr Duration kStagger{250};

Result<std::vector<IpAddress>> OwnAddresses() {
  std::vector<IpAddress> own;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return Fail(Error::kUnavailable, "cannot list the proxy's own addresses");
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    const auto address = each->ifa_addr != nullptr ? IpPort::FromSockaddr(each->ifa_addr) : std::nullopt;
    if (address) own.push_back(address->ip);
  }
  freeifaddrs(list);
  return own;
}

// IPv4 first, and the first IPv6 address second, so that neither family waits for all of the other.
void Order(std::vector<IpAddress>& addresses) {
  const auto v6 = std::stable_partition(addresses.begin(), addresses.end(), std::mem_fn(&IpAddress::is_v4));
  if (v6 != addresses.begin() && v6 != addresses.end()) std::rotate(addresses.begin() + 1, v6, v6 + 1);
}

// Each connection carries the key under which its tickets are kept.
int SessionKeyIndex() {
  static const int index = SSL_get_ex_new_index(
      0, nullptr, nullptr, nullptr,
      [](void*, void* key, CRYPTO_EX_DATA*, int, long, void*) { delete static_cast<std::string*>(key); });
  return index;
}

}  // namespace

class Dialer::Attempts final : public Dial, Stream::Listener {
 public:
  Attempts(Dialer& dialer, Origin origin, Callback on_done)
      : dialer_(dialer), origin_(std::move(origin)), on_done_(std::move(on_done)) {
    lookup_ = dialer_.resolver_.Resolve(origin_.host, [this] { OnResolved(); });
    deadline_.Start(kDialTimeout);
  }

 private:
  struct Attempt final : Stream::Listener {
    Attempt(Attempts& parent, const IpAddress& ip)
        : owner(parent),
          address(ip),
          socket(
              Socket::Connect(parent.dialer_.loop_, IpPort{ip, parent.origin_.port}, parent.dialer_.mark_)) {
      socket->set_listener(this);
    }
    void OnOpen() override { owner.OnConnected(*this); }
    void OnData(std::string_view /*data*/) override {}
    void OnEof() override {}
    void OnError(const Error& error) override { owner.OnAttemptFailed(error); }

    Attempts& owner;
    IpAddress address;
    std::unique_ptr<Socket> socket;
  };

  void OnResolved() {
    if (!on_done_) return;
    if (!lookup_->addresses) return Unreachable(lookup_->addresses.error());
    // Each time, since a machine can gain an address while it runs.
    Result<std::vector<IpAddress>> own = OwnAddresses();
    if (!own) return Unreachable(own.error());
    dialer_.guard_.own = std::move(*own);
    std::optional<Refusal> refusal;
    for (const IpAddress& address : *lookup_->addresses) {
      refusal = dialer_.Check(origin_, address);
      if (!refusal) addresses_.push_back(address);
    }
    if (addresses_.empty()) return Finish(tl::unexpected(refusal.value_or(RefusePrivate(origin_.host))));
    Order(addresses_);
    TryNext();
  }

  // Dials the address just classified: a second look-up could differ.
  void TryNext() {
    if (attempts_.size() == addresses_.size()) return;
    attempts_.emplace_back(*this, addresses_[attempts_.size()]);
    stagger_.Start(kStagger);
  }

  void OnAttemptFailed(const Error& error) {
    ++failures_ == addresses_.size() ? Unreachable(error) : TryNext();
  }

  void OnConnected(Attempt& winner) {
    address_ = winner.address;
    std::unique_ptr<Stream> stream = std::move(winner.socket);
    if (!origin_.tls)
      return Finish(Dialled{std::move(stream), address_, origin_.speaks == Origin::Speaks::kHttp2});
    CloseAttempts();
    tls_ = dialer_.StartTls(std::move(stream), origin_);
    tls_->set_listener(this);
  }

  void OnOpen() override {
    const bool http2 = tls_->alpn() == "h2";
    Finish(Dialled{std::move(tls_), address_, http2});
  }
  void OnData(std::string_view /*data*/) override {}
  void OnEof() override {}
  void OnError(const Error& error) override { Refuse(Reason::kOriginTls, error); }

  void Unreachable(const Error& error) { Refuse(Reason::kOriginUnreachable, error); }

  void Refuse(Reason reason, const Error& error) {
    Finish(tl::unexpected(
        Refusal{reason, fmt::format("{}:{}: {}.", origin_.host.Bracketed(), origin_.port, error.message),
                error.kind == Error::kTimeout ? 504 : 502}));
  }

  void CloseAttempts() {
    stagger_.Stop();
    for (const Attempt& attempt : attempts_) {
      if (attempt.socket) attempt.socket->Close();
    }
  }

  void Finish(tl::expected<Dialled, Refusal> result) {
    // The policy may have changed since the address was chosen.
    if (auto refusal = result ? dialer_.Check(origin_, result->address) : std::nullopt) {
      result->stream->Close();
      dialer_.loop_.Retire(std::move(result->stream));
      result = tl::unexpected(std::move(*refusal));
    }
    deadline_.Stop();
    CloseAttempts();
    if (tls_) tls_->Close();
    std::exchange(on_done_, nullptr)(std::move(result));
  }

  Dialer& dialer_;
  Origin origin_;
  Callback on_done_;
  std::shared_ptr<Resolver::Lookup> lookup_;
  std::vector<IpAddress> addresses_;
  std::list<Attempt> attempts_;
  size_t failures_ = 0;
  IpAddress address_;
  std::unique_ptr<TlsStream> tls_;
  Timer stagger_{dialer_.loop_, [this] { TryNext(); }};
  Timer deadline_{
      dialer_.loop_, [this] {
        Unreachable({fmt::format("no connection within {} s", kDialTimeout.count()), Error::kTimeout});
      }};
};

Dialer::Dialer(Loop& loop, NetworkSettings& settings, const SidecarOptions& sidecar)
    : loop_(loop),
      mark_(sidecar.mark),
      guard_{std::move(settings.allow_private),
             std::move(settings.assume_public),
             {},
             std::move(settings.assume_private)},
      resolver_(loop, std::move(settings.hosts), sidecar),
      tls_(NewClientContext()) {
  TrustSystemRoots(tls_.get());
  SSL_CTX_set_app_data(tls_.get(), this);
  SSL_CTX_set_session_cache_mode(tls_.get(), SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
  SSL_CTX_sess_set_new_cb(tls_.get(), [](SSL* ssl, SSL_SESSION* session) {
    auto& self = *static_cast<Dialer*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl)));
    self.sessions_.Put(*static_cast<std::string*>(SSL_get_ex_data(ssl, SessionKeyIndex())),
                       {session, SSL_SESSION_free});
    return 1;
  });
}

Result<std::unique_ptr<Dialer>> Dialer::Create(Loop& loop, NetworkSettings settings,
                                               const SidecarOptions& sidecar) {
  std::unique_ptr<Dialer> dialer(new Dialer(loop, settings, sidecar));
  if (!settings.origin_ca_pem.empty()) {
    TRY(Within("cannot load --origin-ca", TrustCertificates(dialer->tls_.get(), settings.origin_ca_pem)));
  }
  return dialer;
}

std::unique_ptr<Dialer::Dial> Dialer::Start(const Origin& origin, Callback on_done) {
  return std::make_unique<Attempts>(*this, origin, std::move(on_done));
}

std::optional<Refusal> Dialer::Check(const Origin& origin, const IpAddress& address) const {
  if (IsDenied(denied_hosts_, address, origin.port)) return RefuseDenied(origin.host, address);
  if (!guard_.MayDial(address, origin.trusted)) return RefusePrivate(origin.host);
  return std::nullopt;
}

std::unique_ptr<TlsStream> Dialer::StartTls(std::unique_ptr<Stream> transport, const Origin& origin) {
  std::unique_ptr<TlsStream> stream =
      TlsStream::Connect(loop_, std::move(transport), tls_.get(), origin.host.text());
  const std::string_view offer = origin.speaks == Origin::Speaks::kRaw     ? ""
                                 : origin.speaks == Origin::Speaks::kHttp1 ? "\x08http/1.1"
                                                                           : "\x02h2\x08http/1.1";
  SSL_set_alpn_protos(stream->ssl(), Bytes(offer), offer.size());
  // A resumed handshake shows no certificate, so a ticket is used only for the name that it was verified for.
  auto key = std::make_unique<std::string>(fmt::format("{}:{}", origin.host.text(), origin.port));
  if (const auto* session = sessions_.Find(*key)) SSL_set_session(stream->ssl(), session->get());
  SSL_set_ex_data(stream->ssl(), SessionKeyIndex(), key.release());
  return stream;
}

}  // namespace nimbus::egress
