#include "common/io/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/base/address.h"
#include "common/base/crypto.h"
#include "common/base/text.h"

namespace nimbus {
namespace {

Openssl<SSL_CTX> NewContext(const SSL_METHOD* method) {
  Openssl<SSL_CTX> context(SSL_CTX_new(method));
  if (!context) throw std::runtime_error(OpensslError("cannot set up TLS").message);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  // As browsers order them. AES-128 is a fifth cheaper than OpenSSL's first choice, and so is its SHA-256.
  SSL_CTX_set_ciphersuites(context.get(),
                           "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  return context;
}

}  // namespace

void OpensslFree::operator()(BIO* bio) const { BIO_free(bio); }
void OpensslFree::operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
void OpensslFree::operator()(SSL* ssl) const { SSL_free(ssl); }
void OpensslFree::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void OpensslFree::operator()(X509* certificate) const { X509_free(certificate); }

Error OpensslError(std::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return Error{reason != nullptr ? reason : "unknown reason", Error::kInvalid}.Within(what);
}

Openssl<SSL_CTX> NewServerContext() { return NewContext(TLS_server_method()); }

Openssl<SSL_CTX> NewClientContext() {
  Openssl<SSL_CTX> context = NewContext(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  return context;
}

// A hashed folder is read one root at a time, as needed; the bundle would take 25 ms and 0.8 MB at once.
void TrustSystemRoots(SSL_CTX* context) {
  SSL_CTX_set_default_verify_dir(context);
  const char* chosen = std::getenv(X509_get_default_cert_file_env());
  if (chosen != nullptr && !std::string_view(chosen).ends_with("/ssl/certs/ca-certificates.crt")) {
    SSL_CTX_set_default_verify_file(context);
  }
  ERR_clear_error();
}

Result<> TrustCertificates(SSL_CTX* context, std::string_view pem) {
  const Openssl<BIO> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  size_t count = 0;
  while (const Openssl<X509> certificate{source ? PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr)
                                                : nullptr}) {
    count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate.get());
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  if (!at_end && source) return Failure(OpensslError(fmt::format("cannot read certificate {}", count + 1)));
  ERR_clear_error();
  if (count == 0) return Fail(Error::kInvalid, "it holds no PEM certificate");
  return {};
}

bool ExpectHost(SSL* ssl, const std::string& host) {
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  if (IpAddress::Parse(host)) return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  if (SSL_set_tlsext_host_name(ssl, host.c_str()) != 1 || SSL_set1_host(ssl, host.c_str()) != 1) return false;
  // OpenSSL's wildcard stands for no underscore, where that of curl and of browsers does.
  const auto [label, parent] = Cut(host, '.');
  if (label.find('_') == std::string_view::npos || parent.find('.') == std::string_view::npos) return true;
  return SSL_add1_host(ssl, fmt::format("*.{}", parent).c_str()) == 1;
}

Error HandshakeError(const SSL* ssl) {
  Error error = OpensslError("cannot complete the TLS handshake");
  if (const long verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
    error.message = fmt::format("cannot verify its certificate: {}", X509_verify_cert_error_string(verdict));
  }
  return error;
}

// OpenSSL reads from the bytes that just arrived and writes into the transport's queue. A memory BIO would
// keep its largest size for as long as the connection idles.
BIO_METHOD* TlsStream::TransportMethod() {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "nimbus stream");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* out, size_t size, size_t* count) {
      std::string_view& input = static_cast<TlsStream*>(BIO_get_data(bio))->input_;
      *count = input.copy(out, size);
      input.remove_prefix(*count);
      if (*count == 0) BIO_set_retry_read(bio);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* data, size_t size, size_t* count) {
      static_cast<TlsStream*>(BIO_get_data(bio))->transport_->Write({data, size});
      *count = size;
      return 1;
    });
    BIO_meth_set_ctrl(made,
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

TlsStream::TlsStream(Loop& loop, std::unique_ptr<Stream> transport, SSL_CTX* context)
    : transport_(std::move(transport)), ssl_(SSL_new(context)), advance_(loop, [this] { Advance(); }) {
  BIO* bio = BIO_new(TransportMethod());
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl(), bio, bio);
  transport_->set_listener(this);
}

// Freed without this, a connection would take its session out of use.
TlsStream::~TlsStream() { SSL_set_shutdown(ssl(), SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN); }

std::unique_ptr<TlsStream> TlsStream::Accept(Loop& loop, std::unique_ptr<Stream> transport,
                                             SSL_CTX* context) {
  std::unique_ptr<TlsStream> stream(new TlsStream(loop, std::move(transport), context));
  SSL_set_accept_state(stream->ssl());
  return stream;
}

std::unique_ptr<TlsStream> TlsStream::Connect(Loop& loop, std::unique_ptr<Stream> transport, SSL_CTX* context,
                                              const std::string& host) {
  std::unique_ptr<TlsStream> stream(new TlsStream(loop, std::move(transport), context));
  stream->write_failed_ = !ExpectHost(stream->ssl(), host);
  stream->advance_.Schedule();
  return stream;
}

std::string_view TlsStream::alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl(), &name, &size);
  return Chars(name, size);
}

bool TlsStream::end_confirmed() const { return (SSL_get_shutdown(ssl()) & SSL_RECEIVED_SHUTDOWN) != 0; }

void TlsStream::Write(std::string_view data) {
  if (closed_ || shutdown_due_) return;
  constexpr size_t kRecord = Buffer::kBlockSize;
  // A large piece makes its own records, which spares copying it.
  if (open_ && data.size() == kRecord && plain_.empty()) return Encrypt(data);
  plain_.Append(data);
  for (; open_ && plain_.size() >= kRecord; plain_.Consume(plain_.Front().size())) Encrypt(plain_.Front());
  advance_.Schedule();
}

void TlsStream::Encrypt(std::string_view data) {
  size_t written = 0;
  if (write_failed_ || SSL_write_ex(ssl(), data.data(), data.size(), &written) == 1) return;
  ERR_clear_error();
  write_failed_ = true;
  advance_.Schedule();
}

void TlsStream::Unread(std::string_view data) {
  unread_.insert(0, data);
  advance_.Schedule();
}

void TlsStream::Shutdown() {
  shutdown_due_ = true;
  advance_.Schedule();
}

void TlsStream::Close() {
  closed_ = true;
  plain_.Clear();
  transport_->Close();
}

void TlsStream::Reset() {
  transport_->Reset();
  Close();
}

void TlsStream::Advance() {
  if (closed_) return;
  if (write_failed_) return OnError({"cannot write to the TLS connection", Error::kUnavailable});
  if (!open_) return Handshake();
  DeliverUnread();
  for (; !plain_.empty(); plain_.Consume(plain_.Front().size())) Encrypt(plain_.Front());
  if (shutdown_due_ && !closed_ && (SSL_get_shutdown(ssl()) & SSL_SENT_SHUTDOWN) == 0) {
    SSL_shutdown(ssl());
    ERR_clear_error();
    transport_->Shutdown();
  }
}

void TlsStream::Handshake() {
  const int result = SSL_do_handshake(ssl());
  if (result == 1) {
    open_ = true;
    advance_.Schedule();
    return listener_->OnOpen();
  }
  if (SSL_get_error(ssl(), result) == SSL_ERROR_WANT_READ) return;
  OnError(HandshakeError(ssl()));
}

void TlsStream::DeliverUnread() {
  if (!unread_.empty() && !closed_) listener_->OnData(std::exchange(unread_, {}));
}

void TlsStream::Decrypt() {
  char record[Buffer::kBlockSize];  // Holds any record whole, so OpenSSL keeps nothing back.
  while (!closed_ && !eof_ && !input_.empty()) {
    size_t count = 0;
    const int result = SSL_read_ex(ssl(), record, sizeof record, &count);
    if (result == 1) {
      DeliverUnread();
      if (!closed_) listener_->OnData({record, count});
      continue;
    }
    const int reason = SSL_get_error(ssl(), result);
    if (reason == SSL_ERROR_ZERO_RETURN) return OnEof();
    if (reason != SSL_ERROR_WANT_READ) return OnError(OpensslError("cannot read from the TLS connection"));
  }
}

void TlsStream::OnData(std::string_view data) {
  input_ = data;
  if (!open_) Advance();
  if (open_) Decrypt();
  input_ = {};
}

// Many peers close without a close_notify. HTTP's own framing shows whether a message was cut short.
void TlsStream::OnEof() {
  if (!open_) return OnError({"the connection closed during the TLS handshake", Error::kUnavailable});
  DeliverUnread();
  if (!closed_ && !std::exchange(eof_, true)) listener_->OnEof();
}

void TlsStream::OnDrain() {
  const bool shutdown_waits = shutdown_due_ && (SSL_get_shutdown(ssl()) & SSL_SENT_SHUTDOWN) == 0;
  if (open_ && plain_.empty() && !shutdown_waits) listener_->OnDrain();
}

void TlsStream::OnError(const Error& error) {
  Close();
  listener_->OnError(error);
}

}  // namespace nimbus
