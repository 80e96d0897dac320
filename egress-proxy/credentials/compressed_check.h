#pragma once

#include "common/base/inflater.h"
#include "egress-proxy/credentials/masker.h"

namespace nimbus::egress {

// Searches a compressed body for secrets, and keeps nothing of it. No I/O.
class CompressedCheck {
 public:
  // `unused` is a masker that has not been fed.
  CompressedCheck(const Masker& unused, bool may_be_raw_deflate)
      : inflater_(may_be_raw_deflate), encoded_(unused), decoded_(unused) {}

  // `data` is untrusted. Fails if it can't be decoded.
  Result<> Feed(std::string_view data);
  void Finish();

  bool found() const { return encoded_.has_masked() || decoded_.has_masked(); }

 private:
  Inflater inflater_;
  Masker encoded_;  // A gzip header has a name and a comment, which are not compressed.
  Masker decoded_;
};

}  // namespace nimbus::egress
