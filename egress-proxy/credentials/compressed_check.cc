#include "egress-proxy/credentials/compressed_check.h"

namespace nimbus::egress {
namespace {

void Discard(std::string_view /*masked*/) {}

}  // namespace

Result<> CompressedCheck::Feed(std::string_view data) {
  encoded_.Feed(data, Discard);
  return inflater_.Feed(data, [this](std::string_view plain) -> Result<> {
    decoded_.Feed(plain, Discard);
    return {};
  });
}

void CompressedCheck::Finish() {
  encoded_.Flush(Discard);
  decoded_.Flush(Discard);
}

}  // namespace nimbus::egress
