#include "egress-proxy/credentials/lfs_answer.h"

#include "common/base/bytes.h"
#include "common/base/json.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {

LfsAnswer::LfsAnswer(http::Responder& client, std::string_view masked_header, std::string_view sealed_header)
    : client_(client), masked_(DumpJson(masked_header)), sealed_(DumpJson(sealed_header)) {}

void LfsAnswer::SendHead(const http::ResponseHead& head) {
  http::ResponseHead unsized = head;
  if (head.has_body) unsized.content_length.reset();
  client_.SendHead(unsized);
}

void LfsAnswer::Write(std::string_view data) {
  held_ += data;
  Release(masked_.size() - 1);
}

void LfsAnswer::End(const http::Headers& trailers) {
  Release(0);
  client_.End(trailers);
}

void LfsAnswer::Release(size_t kept) {
  std::string_view rest = held_;
  while (added_bytes_ < kMaxHeldBodyBytes) {
    const size_t at = rest.find(masked_);
    if (at == std::string_view::npos) break;
    client_.Write(TakeFront(rest, at));
    client_.Write(sealed_);
    rest.remove_prefix(masked_.size());
    added_bytes_ += sealed_.size();
  }
  if (rest.size() > kept) client_.Write(TakeFront(rest, rest.size() - kept));
  held_.erase(0, held_.size() - rest.size());
}

}  // namespace nimbus::egress
