#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "common/io/buffer.h"
#include "common/io/loop.h"
#include "common/io/stream.h"

struct bio_method_st;

namespace nimbus {

struct OpensslFree {
  void operator()(BIO* bio) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(SSL* ssl) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
};
template <typename T>
using Openssl = std::unique_ptr<T, OpensslFree>;

// "`what`: " and the reason that OpenSSL last gave.
Error OpensslError(std::string_view what);

// TLS 1.2 and 1.3, with no certificate yet.
Openssl<SSL_CTX> NewServerContext();

// Verifies the peer, and trusts nobody yet.
Openssl<SSL_CTX> NewClientContext();
void TrustSystemRoots(SSL_CTX* context);
Result<> TrustCertificates(SSL_CTX* context, std::string_view pem);

// Makes `ssl` a client that takes only a certificate for `host`, a name or an address. After false it must
// not be used, since any certificate would do.
[[nodiscard]] bool ExpectHost(SSL* ssl, const std::string& host);
Error HandshakeError(const SSL* ssl);

// TLS over another stream.
class TlsStream final : public Stream, private Stream::Listener {
 public:
  static std::unique_ptr<TlsStream> Accept(Loop& loop, std::unique_ptr<Stream> transport, SSL_CTX* context);

  // The certificate must be for `host`, a name or an address. Until the loop runs, ssl() can be adjusted.
  static std::unique_ptr<TlsStream> Connect(Loop& loop, std::unique_ptr<Stream> transport, SSL_CTX* context,
                                            const std::string& host);
  ~TlsStream() override;

  SSL* ssl() const { return ssl_.get(); }
  std::string_view alpn() const;

  void Write(std::string_view data) override;
  size_t queued() const override { return plain_.size() + transport_->queued(); }
  void Pause(bool paused) override { transport_->Pause(paused); }
  void Unread(std::string_view data) override;
  void Shutdown() override;
  bool end_confirmed() const override;
  void Close() override;
  void Reset() override;

 private:
  TlsStream(Loop& loop, std::unique_ptr<Stream> transport, SSL_CTX* context);
  static bio_method_st* TransportMethod();

  void OnData(std::string_view data) override;
  void OnEof() override;
  void OnDrain() override;
  void OnError(const Error& error) override;

  void Advance();
  void Handshake();
  void Decrypt();
  void Encrypt(std::string_view data);
  void DeliverUnread();

  std::unique_ptr<Stream> transport_;
  Openssl<SSL> ssl_;
  Task advance_;
  std::string_view input_;  // Only during OnData.
  Buffer plain_;            // Small writes gather here, so that they share a record.
  std::string unread_;
  bool open_ = false;
  bool eof_ = false;
  bool closed_ = false;
  bool write_failed_ = false;
  bool shutdown_due_ = false;
};

}  // namespace nimbus
