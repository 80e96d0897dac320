#include "egress-proxy/intercept/authority.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

// The extensions are those that the strictest clients demand: Python's VERIFY_X509_STRICT, and Java.

namespace nimbus::egress {
namespace {

using Extension = std::pair<int, std::string>;

// For a client whose clock is behind.
constexpr std::chrono::hours kBackdating{1};

Openssl<EVP_PKEY> NewKey() { return Openssl<EVP_PKEY>(EVP_EC_gen("P-256")); }

bool SetTime(ASN1_TIME* field, WallTime time) {
  return ASN1_TIME_set(field, std::chrono::system_clock::to_time_t(time)) != nullptr;
}

bool AddName(X509_NAME* name, const char* field, const std::string& value) {
  return X509_NAME_add_entry_by_txt(name, field, MBSTRING_UTF8, Bytes(value), -1, -1, 0) == 1;
}

bool AddExtension(X509* certificate, X509* issuer, const Extension& extension) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  X509_EXTENSION* made = X509V3_EXT_conf_nid(nullptr, &context, extension.first, extension.second.c_str());
  const bool added = made != nullptr && X509_add_ext(certificate, made, -1) == 1;
  X509_EXTENSION_free(made);
  return added;
}

// A null `issuer` makes it self-signed.
Openssl<X509> Issue(const std::string& common_name, EVP_PKEY* key, X509* issuer, EVP_PKEY* issuer_key,
                    WallTime now, Duration lifetime, std::initializer_list<Extension> extensions) {
  Openssl<X509> made(X509_new());
  if (!made || key == nullptr) return nullptr;
  if (issuer == nullptr) issuer = made.get();
  std::string serial = RandomBytes(16);
  serial[0] = static_cast<char>((serial[0] & 0x3f) | 0x40);  // Positive, with no leading zero.
  X509_NAME* subject = X509_get_subject_name(made.get());
  constexpr size_t kLongestCommonName = 64;
  bool good = X509_set_version(made.get(), X509_VERSION_3) == 1 &&
              ASN1_STRING_set(X509_get_serialNumber(made.get()), serial.data(),
                              static_cast<int>(serial.size())) == 1 &&
              SetTime(X509_getm_notBefore(made.get()), now - kBackdating) &&
              SetTime(X509_getm_notAfter(made.get()), now + lifetime) && AddName(subject, "O", "Nimbus") &&
              (common_name.size() > kLongestCommonName || AddName(subject, "CN", common_name)) &&
              X509_set_issuer_name(made.get(), X509_get_subject_name(issuer)) == 1 &&
              X509_set_pubkey(made.get(), key) == 1;
  for (const Extension& extension : extensions) good = good && AddExtension(made.get(), issuer, extension);
  return good && X509_sign(made.get(), issuer_key, EVP_sha256()) > 0 ? std::move(made) : nullptr;
}

std::string_view Contents(BIO* memory) {
  char* data = nullptr;
  const long size = BIO_get_mem_data(memory, &data);
  return {data, static_cast<size_t>(size)};
}

}  // namespace

Result<Authority> Authority::Create(WallTime now) {
  Authority authority;
  authority.key_ = NewKey();
  authority.certificate_ = Issue("Nimbus sandbox CA " + EncodeHex(RandomBytes(6)), authority.key_.get(),
                                 nullptr, authority.key_.get(), now, std::chrono::days(3650),
                                 {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                  {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                  {NID_subject_key_identifier, "hash"}});
  if (!authority.certificate_) return Failure(OpensslError("cannot make the CA"));
  return authority;
}

Result<Authority> Authority::Load(const Secret& saved) {
  const Openssl<BIO> source(BIO_new_mem_buf(saved.Reveal().data(), static_cast<int>(saved.Reveal().size())));
  Authority authority;
  authority.key_.reset(PEM_read_bio_PrivateKey(source.get(), nullptr, nullptr, const_cast<char*>("")));
  authority.certificate_.reset(PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr));
  if (!authority.key_ || !authority.certificate_ ||
      X509_check_private_key(authority.certificate_.get(), authority.key_.get()) != 1) {
    return Failure(OpensslError("cannot read the CA"));
  }
  return authority;
}

Secret Authority::Save() const {
  const Openssl<BIO> out(BIO_new(BIO_s_secmem()));
  PEM_write_bio_PrivateKey(out.get(), key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  PEM_write_bio_X509(out.get(), certificate_.get());
  return Secret(Contents(out.get()));
}

std::string Authority::CertificatePem() const {
  const Openssl<BIO> out(BIO_new(BIO_s_mem()));
  PEM_write_bio_X509(out.get(), certificate_.get());
  return std::string(Contents(out.get()));
}

X509* Authority::LeafFor(const HostName& host, WallTime now) {
  const Leaf* cached = leaves_.Find(host.text());
  if (cached != nullptr && now > cached->minted - kBackdating && now < cached->minted + kLeafLifetime / 2) {
    return cached->certificate.get();
  }
  if (!leaf_key_) leaf_key_ = NewKey();
  Openssl<X509> leaf = Issue(host.text(), leaf_key_.get(), certificate_.get(), key_.get(), now, kLeafLifetime,
                             {{NID_basic_constraints, "critical,CA:FALSE"},
                              {NID_key_usage, "critical,digitalSignature"},
                              {NID_ext_key_usage, "serverAuth"},
                              {NID_subject_alt_name, (host.address() ? "IP:" : "DNS:") + host.text()},
                              {NID_subject_key_identifier, "hash"},
                              {NID_authority_key_identifier, "keyid:always"}});
  return leaf ? leaves_.Put(host.text(), {std::move(leaf), now}).certificate.get() : nullptr;
}

bool Authority::Present(SSL* ssl, const HostName& host) {
  X509* leaf = LeafFor(host, WallNow());
  return leaf != nullptr && SSL_use_cert_and_key(ssl, leaf, leaf_key_.get(), nullptr, 1) == 1;
}

}  // namespace nimbus::egress
