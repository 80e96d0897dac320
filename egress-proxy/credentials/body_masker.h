// Masks a body that may be a series of messages. Nothing is held past the end of a message, since the origin
// may be waiting for the answer to it. No I/O.
#pragma once

#include <memory>

#include "common/base/result.h"
#include "egress-proxy/credentials/masker.h"

namespace nimbus::egress {

class BodyMasker {
 public:
  virtual ~BodyMasker() = default;

  // Consumes some of `data`, which is untrusted and not empty. Fails for what could hide a secret.
  virtual Result<> Step(std::string_view& data) = 0;

  virtual Result<> Finish() = 0;
};

// In each of these the masker outlives the result.

std::unique_ptr<BodyMasker> MaskText(Masker& masker, Masker::Sink sink);

// Frames from a server (RFC 6455). The fragments of a message are cut anew.
std::unique_ptr<BodyMasker> MaskWebSocket(Masker& masker, Masker::Sink sink);

// Messages of gRPC and Connect: flags, a length, and a payload. A compressed one is passed on decoded.
std::unique_ptr<BodyMasker> MaskEnvelopes(Masker& masker, Masker::Sink sink);

// Messages of AWS event streams, which begin with their whole length.
std::unique_ptr<BodyMasker> MaskEventStream(Masker& masker, Masker::Sink sink);

}  // namespace nimbus::egress
