#pragma once

#include <string>

#include "common/http/exchange.h"

namespace nimbus::egress {

// A Git LFS server answers a batch with the Authorization header that the client is to send for each object,
// which is often the one that it has just got. Masked, that would be of no use. This stands behind the
// ResponseFilter, so it sees no secret, and puts the client's own sealed header in place of the masked one.
class LfsAnswer final : public http::Responder {
 public:
  LfsAnswer(http::Responder& client, std::string_view masked_header, std::string_view sealed_header);

  void SendHead(const http::ResponseHead& head) override;
  void Write(std::string_view data) override;
  void End(const http::Headers& trailers) override;
  bool congested() const override { return client_.congested(); }
  void Pause(bool paused) override { client_.Pause(paused); }
  void Abort() override { client_.Abort(); }

 private:
  void Release(size_t kept);

  http::Responder& client_;
  std::string masked_;  // Both as JSON strings.
  std::string sealed_;
  std::string held_;
  size_t added_bytes_ = 0;
};

}  // namespace nimbus::egress
