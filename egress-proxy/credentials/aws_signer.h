// AWS Signature Version 4. The workload signs with a seal for its key's id and a dummy for its secret, and
// the proxy signs the same request anew. No I/O.
#pragma once

#include <optional>

#include "common/http/message.h"
#include "proto/policy/seal.h"

namespace nimbus::egress {

inline constexpr std::string_view kAwsCredentialParameter = "X-Amz-Credential";
inline constexpr std::string_view kAwsSignatureParameter = "X-Amz-Signature";

// What stands for the key's id in an Authorization header. Empty if that is of another kind.
std::string_view AwsKeyIdIn(std::string_view authorization);

// Whether it is signed with a seal, and the signature covers a hash that only the whole body gives.
bool AwsSignatureNeedsBody(const http::RequestHead& head);

// Replaces the signature in the untrusted request's header or, if `presigned`, in its query, and gives the
// new one. `body` is nothing if it is not all there. Make no change to the head after this.
Result<Secret> SignForAws(http::RequestHead& head, bool presigned, const AwsKey& key,
                          std::optional<std::string_view> body);

// S3 answers a wrong signature with what it expected to be signed, also as hex digits in pairs. Of a long
// `secret` this gives the end, without which the rest is of no use.
Secret AsInS3Errors(std::string_view secret);

}  // namespace nimbus::egress
