#include "egress-proxy/credentials/aws_signer.h"

#include <sodium.h>

#include <algorithm>
#include <map>

#include "common/base/text.h"
#include "egress-proxy/limits.h"

namespace nimbus::egress {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
constexpr std::string_view kPayloadHeader = "X-Amz-Content-Sha256";
constexpr std::string_view kTokenName = "X-Amz-Security-Token";

// What the client's own signature says of itself.
struct Terms {
  std::string time;
  std::string scope;  // DATE/REGION/SERVICE/aws4_request
  std::string signed_headers;

  bool is_for_s3() const {
    const std::string_view service = Split(scope, '/').at(2);
    return service == "s3" || service == "s3express" || service.starts_with("s3-");
  }
};

Secret Hmac(const Secret& key, std::string_view message) {
  std::string digest(crypto_auth_hmacsha256_BYTES, 0);
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, Bytes(key.Reveal()), key.Reveal().size());
  crypto_auth_hmacsha256_update(&state, Bytes(message), message.size());
  crypto_auth_hmacsha256_final(&state, MutableBytes(digest));
  return Secret(digest);
}

std::string_view PartOf(std::string_view authorization, std::string_view wanted) {
  const auto [algorithm, parts] = Cut(authorization, ' ');
  if (algorithm != kAlgorithm) return "";
  for (const std::string_view part : Split(parts, ',')) {
    const auto [name, value] = Cut(Trim(part), '=');
    if (name == wanted) return value;
  }
  return "";
}

using Parameters = std::vector<std::pair<std::string, std::string>>;

Parameters EncodedParameters(std::string query) {
  std::ranges::replace(query, '+', ' ');
  Parameters parameters;
  for (const std::string_view parameter : Split(query, '&')) {
    const auto [name, value] = Cut(parameter, '=');
    if (!parameter.empty())
      parameters.emplace_back(PercentEncode(PercentDecode(name)), PercentEncode(PercentDecode(value)));
  }
  return parameters;
}

// The other terms are written anew, but the date goes out as it came.
bool RepeatsDate(const http::RequestHead& head, bool presigned) {
  int dates = 0;
  if (presigned) {
    for (const auto& [name, value] : EncodedParameters(std::string(head.query())))
      dates += name == "X-Amz-Date" ? 1 : 0;
  } else {
    for (const http::Field field : head.headers) dates += ToLower(field.name) == "x-amz-date" ? 1 : 0;
  }
  return dates > 1;
}

Result<Terms> ReadTerms(const http::RequestHead& head, bool presigned) {
  const auto parameter = [&](std::string_view name) {
    return http::QueryParameter(head.query(), name).value_or("");
  };
  const std::string_view authorization = head.headers.Get("authorization").value_or("");
  const std::string credential =
      presigned ? parameter(kAwsCredentialParameter) : std::string(PartOf(authorization, "Credential"));
  const Terms terms{
      presigned ? parameter("X-Amz-Date") : std::string(head.headers.Get("x-amz-date").value_or("")),
      std::string(Cut(credential, '/').second),
      presigned ? parameter("X-Amz-SignedHeaders") : std::string(PartOf(authorization, "SignedHeaders"))};
  const std::vector<std::string_view> scope = Split(terms.scope, '/');
  if (scope.size() != 4 || scope[3] != "aws4_request" || !std::ranges::all_of(scope, http::IsToken))
    return Fail(Error::kInvalid, "its credential has no scope of the form DATE/REGION/SERVICE/aws4_request");
  if (!http::IsToken(terms.time)) return Fail(Error::kInvalid, "it has no X-Amz-Date");
  if (RepeatsDate(head, presigned)) return Fail(Error::kInvalid, "it has more than one X-Amz-Date");
  return terms;
}

// S3 signs an object's name as it is. Other services tidy the path, and encode what is encoded already.
std::string CanonicalPath(std::string_view path, bool for_s3) {
  std::vector<std::string> segments;
  for (const std::string_view segment : Split(path.substr(1), '/')) {
    if (for_s3) {
      segments.push_back(PercentEncode(PercentDecode(segment)));
    } else if (segment == "..") {
      if (!segments.empty()) segments.pop_back();
    } else if (!segment.empty() && segment != ".") {
      segments.push_back(PercentEncode(segment));
    }
  }
  const bool keeps_last_slash = !for_s3 && !segments.empty() && path.ends_with('/');
  return fmt::format("/{}{}", Join(segments, "/"), keeps_last_slash ? "/" : "");
}

std::string CanonicalQuery(Parameters parameters) {
  std::ranges::sort(parameters);
  std::vector<std::string> pairs;
  for (const auto& [name, value] : parameters) pairs.push_back(fmt::format("{}={}", name, value));
  return Join(pairs, "&");
}

std::string WithSingleSpaces(std::string_view value) {
  std::string text;
  for (const char c : Trim(value)) {
    const char plain = c == '\t' ? ' ' : c;
    if (plain != ' ' || !text.ends_with(' ')) text += plain;
  }
  return text;
}

// Those that the client signed and that go out, and always the host and AWS's own.
std::map<std::string, std::string> HeadersToSign(const http::RequestHead& head, const Terms& terms,
                                                 bool presigned) {
  std::vector<std::string_view> named = Split(terms.signed_headers, ';');
  std::ranges::sort(named);
  std::map<std::string, std::string> headers;
  for (const http::Field field : head.headers) {
    const std::string name = ToLower(field.name);
    const bool wanted = std::ranges::binary_search(named, name) || (!presigned && name.starts_with("x-amz-"));
    if (!wanted || name == "authorization") continue;
    const auto [entry, is_first] = headers.try_emplace(name);
    entry->second += (is_first ? "" : ",") + WithSingleSpaces(field.value);
  }
  headers["host"] = head.authority;
  if (head.content_length && std::ranges::binary_search(named, "content-length"))
    headers["content-length"] = std::to_string(*head.content_length);
  return headers;
}

// The service checks a hash that the client gives, so a body that has one can stream.
Result<std::string> PayloadHash(const http::RequestHead& head, bool presigned_for_s3,
                                std::optional<std::string_view> body) {
  const std::optional<std::string_view> given = head.headers.Get(kPayloadHeader);
  if (given && given->starts_with("STREAMING-AWS4")) {
    return Fail(Error::kInvalid, "it signs each chunk of its body; turn off the client's chunked signing");
  }
  if (given) return std::string(*given);
  if (presigned_for_s3) return "UNSIGNED-PAYLOAD";
  if (body) return EncodeHex(Sha256(*body));
  return Fail(Error::kInvalid, "it has no {}, and its body is presigned or over {} MiB", kPayloadHeader,
              kMaxHeldBodyBytes >> 20);
}

Secret SignatureOf(std::string_view canonical_request, const Terms& terms, const AwsKey& key) {
  Secret derived(fmt::format("AWS4{}", key.secret_key));
  for (const std::string_view part : Split(terms.scope, '/')) derived = Hmac(derived, part);
  const std::string text = fmt::format("{}\n{}\n{}\n{}", kAlgorithm, terms.time, terms.scope,
                                       EncodeHex(Sha256(canonical_request)));
  return Secret(EncodeHex(Hmac(derived, text).Reveal()));
}

}  // namespace

std::string_view AwsKeyIdIn(std::string_view authorization) {
  return Cut(PartOf(authorization, "Credential"), '/').first;
}

bool AwsSignatureNeedsBody(const http::RequestHead& head) {
  const std::string_view authorization = head.headers.Get("authorization").value_or("");
  return AwsKeyIdIn(authorization).starts_with(kSealMarker) && !head.headers.Get(kPayloadHeader);
}

Result<Secret> SignForAws(http::RequestHead& head, bool presigned, const AwsKey& key,
                          std::optional<std::string_view> body) {
  TRY_ASSIGN(const Terms terms, ReadTerms(head, presigned));
  TRY_ASSIGN(const std::string payload, PayloadHash(head, presigned && terms.is_for_s3(), body));
  head.headers.Remove(kTokenName);
  if (!presigned && !key.session_token.empty()) head.headers.Add(kTokenName, key.session_token);

  std::string header_lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : HeadersToSign(head, terms, presigned)) {
    header_lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  const std::string signed_headers = Join(names, ";");
  const std::string credential = fmt::format("{}/{}", key.id, terms.scope);

  Parameters parameters = EncodedParameters(std::string(head.query()));
  if (presigned) {
    std::erase_if(parameters, [](const auto& parameter) {
      const std::string& name = parameter.first;
      return name == kAwsCredentialParameter || name == kAwsSignatureParameter || name == kTokenName ||
             name == "X-Amz-SignedHeaders";
    });
    parameters.emplace_back(kAwsCredentialParameter, PercentEncode(credential));
    parameters.emplace_back("X-Amz-SignedHeaders", PercentEncode(signed_headers));
    if (!key.session_token.empty()) parameters.emplace_back(kTokenName, PercentEncode(key.session_token));
  }
  const std::string query = CanonicalQuery(std::move(parameters));
  const Secret signature = SignatureOf(
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", head.method, CanonicalPath(head.path(), terms.is_for_s3()), query,
                  header_lines, signed_headers, payload),
      terms, key);
  if (presigned) {
    head.target = fmt::format("{}?{}&{}={}", head.path(), query, kAwsSignatureParameter, signature.Reveal());
  } else {
    head.headers.Set("Authorization",
                     fmt::format("{} Credential={}, SignedHeaders={}, Signature={}", kAlgorithm, credential,
                                 signed_headers, signature.Reveal()));
  }
  return signature;
}

Secret AsInS3Errors(std::string_view secret) {
  constexpr size_t kMostSpelled = kMaxSecretBytes / 3;
  std::vector<std::string> pairs;
  for (const unsigned char byte : secret.substr(secret.size() - std::min(secret.size(), kMostSpelled)))
    pairs.push_back(fmt::format("{:02x}", byte));
  return Secret(Join(pairs, " "));
}

}  // namespace nimbus::egress
