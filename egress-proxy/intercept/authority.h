// The sandbox's certificate authority, and the leaves that it signs for intercepted hosts.
#pragma once

#include <string>

#include "common/base/clock.h"
#include "common/base/crypto.h"
#include "common/base/lru.h"
#include "common/io/tls.h"
#include "egress-proxy/limits.h"
#include "proto/policy/host.h"

namespace nimbus::egress {

class Authority {
 public:
  static constexpr std::chrono::days kLeafLifetime{7};

  static Result<Authority> Create(WallTime now);

  // Save gives the key and the certificate as PEM, and Load reads that.
  static Result<Authority> Load(const Secret& saved);
  Secret Save() const;

  std::string CertificatePem() const;

  // A certificate for that one host, valid for at least half of kLeafLifetime from `now`; null on failure.
  // It belongs to the cache.
  X509* LeafFor(const HostName& host, WallTime now);
  size_t cached_leaves() const { return leaves_.size(); }

  // Has `ssl` present that leaf.
  [[nodiscard]] bool Present(SSL* ssl, const HostName& host);

 private:
  struct Leaf {
    Openssl<X509> certificate;
    WallTime minted;
  };

  Openssl<EVP_PKEY> key_;
  Openssl<X509> certificate_;
  Openssl<EVP_PKEY> leaf_key_;  // One for all leaves, and never stored.
  Lru<Leaf> leaves_{kCachedLeaves};
};

}  // namespace nimbus::egress
