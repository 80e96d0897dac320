#include "proto/policy/seal.h"

#include <sodium.h>

#include <algorithm>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/http/message.h"
#include "proto/policy/policy.h"

// Inside the sealed box stand a line of JSON (name, scope, expires), the secret, and NULs up to a multiple
// of kPadding, which hide the secret's exact length.

namespace nimbus {
namespace {

constexpr size_t kPadding = 32;
constexpr size_t kMaxNames = 16;

bool IsUrlSafe(std::string_view text) { return text.size() <= 64 && PercentEncode(text) == text; }

Credential ReadCredential(const Node& node) {
  Credential credential{.name = node["name"].Required().String(),
                        .scope = ReadCredentialScope(node["scope"].Required())};
  if (credential.name.size() > 255) node["name"].Reject("too long");
  if (node["expires"]) credential.expires = WallTime(Duration(node["expires"].Integer(0, INT64_MAX >> 20)));
  return credential;
}

}  // namespace

CredentialScope ReadCredentialScope(const Node& object) {
  object.Keys({"hosts", "headers", "query", "prefix", "path", "type"});
  CredentialScope scope{.hosts = ReadHosts(object["hosts"].Required())};
  if (scope.hosts.patterns().empty()) object["hosts"].Reject("name at least one host");
  if (scope.hosts.patterns().size() > 100) object["hosts"].Reject("more than 100 items");
  if (object["type"]) {
    object["type"].Choice({"aws"});
    for (const char* key : {"headers", "query", "prefix", "path"}) {
      if (object[key])
        object[key].Reject("a credential of the type aws signs requests, and takes only hosts");
    }
    return {.hosts = std::move(scope.hosts), .headers = {}, .aws = true};
  }
  scope.in_path = object["path"].Bool(false);
  if (object["headers"]) scope.headers.clear();
  for (const Node& item : object["headers"].Items(kMaxNames)) {
    const std::string& name = scope.headers.emplace_back(Trim(item.String()));
    if (!http::IsToken(name) || http::IsConnectionField(name)) {
      item.Reject(fmt::format("{} is not a header that can carry a credential", Quoted(name)));
    }
  }
  for (const Node& item : object["query"].Items(kMaxNames)) {
    if (scope.query.emplace_back(item.String()).empty()) item.Reject("name the parameter");
  }
  if (scope.headers.empty() && scope.query.empty() && !scope.in_path)
    object.Reject("it has no header or query parameter to go in");
  scope.prefix = object["prefix"].String();
  if (!IsUrlSafe(scope.prefix) || scope.prefix.find(kSealMarker) != std::string::npos) {
    object["prefix"].Reject("a prefix is up to 64 letters, digits, '-', '.', '_' and '~', without \"nbs1_\"");
  }
  return scope;
}

Json ToJson(const CredentialScope& scope) {
  Json json = {{"hosts", scope.hosts.ToStrings()}};
  if (scope.aws) {
    json["type"] = "aws";
    return json;
  }
  if (scope.in_path) json["path"] = true;
  if (scope.headers != CredentialScope().headers) json["headers"] = scope.headers;
  if (!scope.query.empty()) json["query"] = scope.query;
  if (!scope.prefix.empty()) json["prefix"] = scope.prefix;
  return json;
}

Result<> CheckSecret(const Secret& secret) {
  const std::string_view value = secret.Reveal();
  if (value.empty()) return Fail(Error::kInvalid, "the secret is empty");
  if (value.size() > kMaxSecretBytes)
    return Fail(Error::kInvalid, "the secret is over {} bytes", kMaxSecretBytes);
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    return Fail(Error::kInvalid,
                "the secret holds a line end or another control character, which no header can carry");
  }
  if (Trim(value) != value) return Fail(Error::kInvalid, "the secret begins or ends with a space");
  if (WithoutBom(value) != value) return Fail(Error::kInvalid, "the secret begins with a byte order mark");
  return {};
}

Result<AwsKey> ParseAwsKey(const Secret& secret) {
  const auto [id, rest] = Cut(secret.Reveal(), ':');
  const auto [secret_key, session_token] = Cut(rest, ':');
  if (!id.empty() && id.find_first_of("/, ") == std::string_view::npos && !secret_key.empty())
    return AwsKey{id, secret_key, session_token};
  return Fail(Error::kInvalid,
              "a secret of the type aws is KEY_ID:SECRET_KEY, or KEY_ID:SECRET_KEY:SESSION_TOKEN");
}

Result<std::string> Seal(const Credential& credential, std::string_view public_key) {
  TRY(CheckSecret(credential.secret));
  Json header = {{"name", credential.name}, {"scope", ToJson(credential.scope)}};
  if (credential.expires) header["expires"] = credential.expires->time_since_epoch().count();
  std::string plain = DumpJson(header) + "\n";
  const std::string_view secret = credential.secret.Reveal();
  const size_t start = plain.size();
  plain.resize(start + (secret.size() + kPadding - 1) / kPadding * kPadding);
  secret.copy(plain.data() + start, secret.size());

  std::string box(plain.size() + crypto_box_SEALBYTES, 0);
  const bool sealed = public_key.size() == crypto_box_PUBLICKEYBYTES &&
                      crypto_box_seal(MutableBytes(box), Bytes(plain), plain.size(), Bytes(public_key)) == 0;
  sodium_memzero(plain.data(), plain.size());
  if (!sealed) return Fail(Error::kInvalid, "the public key is not a seal key");
  std::string seal =
      fmt::format("{}{}{}", credential.scope.prefix, kSealMarker, EncodeBase64(box, Base64::kUrl));
  if (seal.size() > kMaxSealBytes)
    return Fail(Error::kInvalid, "the seal would be over {} bytes", kMaxSealBytes);
  return seal;
}

SealKey::SealKey(const Secret& seed)
    : secret_key_(DeriveKey(seed, "x25519")), public_key_(crypto_box_PUBLICKEYBYTES, 0) {
  crypto_scalarmult_base(MutableBytes(public_key_), Bytes(secret_key_.Reveal()));
}

std::optional<Credential> SealKey::Open(std::string_view seal) const {
  if (!seal.starts_with(kSealMarker) || seal.size() > kMaxSealBytes) return std::nullopt;
  const auto box = DecodeBase64(seal.substr(kSealMarker.size()), Base64::kUrl);
  if (!box || box->size() < crypto_box_SEALBYTES) return std::nullopt;
  std::string plain(box->size() - crypto_box_SEALBYTES, 0);
  if (crypto_box_seal_open(MutableBytes(plain), Bytes(*box), box->size(), Bytes(public_key_),
                           Bytes(secret_key_.Reveal())) != 0) {
    return std::nullopt;
  }
  // Anyone who has the public key can make a seal, so its content is untrusted too.
  const auto [line, padded] = Cut(plain, '\n');
  const Result<Json> header = ParseJson(line);
  Secret secret(Cut(padded, '\0').first);
  sodium_memzero(plain.data(), plain.size());
  if (!header || !CheckSecret(secret)) return std::nullopt;
  Result<Credential> credential = ReadJson(*header, ReadCredential);
  if (!credential) return std::nullopt;
  credential->secret = std::move(secret);
  return std::move(*credential);
}

}  // namespace nimbus
