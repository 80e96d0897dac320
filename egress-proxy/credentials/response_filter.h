// Keeps the secrets that went out in a request from coming back in its response. No I/O.
#pragma once

#include <optional>

#include "common/http/exchange.h"
#include "common/io/buffer.h"
#include "egress-proxy/credentials/body_masker.h"
#include "egress-proxy/credentials/compressed_check.h"
#include "egress-proxy/credentials/encoding.h"

namespace nimbus::egress {

// The views outlive the filter.
struct SentSecrets {
  struct InQuery {
    std::string_view secret;
    std::string_view seal;  // As the client wrote it.
  };

  std::vector<std::string_view> all;
  std::vector<InQuery> in_query;
};

// All input is untrusted. A call fails with kInvalid for what could hide a secret, and with kUnavailable for
// a body that was cut short. Make no more calls after that.
class ResponseFilter {
 public:
  // `path` is the request's. It and `client`, which gets the filtered response, outlive the filter.
  ResponseFilter(SentSecrets secrets, std::string_view path, http::Responder& client);

  Result<> OnHead(http::ResponseHead head);
  Result<> OnBody(std::string_view data);
  Result<> OnEnd(const http::Headers& trailers);

  // Decoding stops while the client is congested. This goes on with it.
  Result<> OnDrain();

  // The final head waits for proof that the body can be decoded, so that the client can be told if it can't.
  bool sent_head() const { return body_ && !head_; }
  bool ended() const { return ended_; }

 private:
  void FilterFields(http::Headers& fields) const;
  std::string MaskedWithSeals(std::string_view link) const;
  void SendHead();
  void StartDecoding();
  Result<> PassChecked();
  Result<> PassMasked();
  Result<> Mask(std::string_view plain);
  void End();

  std::vector<SentSecrets::InQuery> in_query_;
  Masker masker_;
  std::string_view path_;
  http::Responder& client_;

  BodyPlan plan_;
  std::optional<http::ResponseHead> head_;
  std::optional<http::Headers> trailers_;  // Once the origin has finished.
  std::unique_ptr<BodyMasker> body_;
  std::unique_ptr<CompressedCheck> check_;
  std::optional<Inflater> inflater_;
  Buffer waiting_;  // As the origin sent it.
  bool output_waits_ = false;
  bool has_input_ = false;
  bool ended_ = false;
};

}  // namespace nimbus::egress
