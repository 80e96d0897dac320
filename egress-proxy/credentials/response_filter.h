// Keeps the secrets that went out in a request from coming back in its response. No I/O.
#pragma once

#include <optional>

#include "common/base/inflater.h"
#include "common/http/exchange.h"
#include "common/io/buffer.h"
#include "egress-proxy/credentials/masker.h"

namespace nimbus::egress {

// Leaves the origin no encoding to choose that the filter can't see through.
void LimitEncodings(http::Headers& request_headers);

class ResponseFilter {
 public:
  // The forms outlive the filter. The filtered body is written to `client`.
  ResponseFilter(std::vector<std::string_view> forms, http::Sender& client);

  // A compressed body is passed on decoded. Fails for an encoding that can't be.
  Result<> FilterHead(http::ResponseHead& head);
  void FilterFields(http::Headers& fields) const;

  // Decoding stops while the client is congested: call again with no data when it has drained.
  Result<> Feed(std::string_view data);
  bool backlogged() const { return !encoded_.empty() || output_waits_; }

  // Call once nothing is backlogged. Fails if a compressed body was cut short.
  Result<> Finish();

 private:
  void FeedFrames(std::string_view data);

  Masker masker_;
  http::Sender& client_;
  Masker::Sink sink_;

  std::optional<Inflater> inflater_;
  Buffer encoded_;
  bool output_waits_ = false;
  bool has_input_ = false;

  bool websocket_ = false;
  std::string frame_header_;
  uint64_t payload_left_ = 0;
};

}  // namespace nimbus::egress
