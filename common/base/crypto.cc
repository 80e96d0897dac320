#include "common/base/crypto.h"

#include <sodium.h>

#include <cstdlib>
#include <cstring>

namespace nimbus {
namespace {

[[maybe_unused]] const bool kSodiumReady = sodium_init() >= 0 || (std::abort(), false);

}  // namespace

Secret::~Secret() { sodium_memzero(value_.data(), value_.capacity()); }

SigningKey::SigningKey(const Secret& seed) : public_key_(crypto_sign_PUBLICKEYBYTES, 0) {
  unsigned char secret_key[crypto_sign_SECRETKEYBYTES];
  crypto_sign_seed_keypair(MutableBytes(public_key_), secret_key, Bytes(DeriveKey(seed, "ed25519").Reveal()));
  secret_key_ = Secret(Chars(secret_key, sizeof secret_key));
  sodium_memzero(secret_key, sizeof secret_key);
}

std::string SigningKey::Sign(std::string_view message) const {
  std::string signature(crypto_sign_BYTES, 0);
  crypto_sign_detached(MutableBytes(signature), nullptr, Bytes(message), message.size(),
                       Bytes(secret_key_.Reveal()));
  return signature;
}

bool VerifySignature(std::string_view public_key, std::string_view message, std::string_view signature) {
  return public_key.size() == crypto_sign_PUBLICKEYBYTES && signature.size() == crypto_sign_BYTES &&
         crypto_sign_verify_detached(Bytes(signature), Bytes(message), message.size(), Bytes(public_key)) ==
             0;
}

void HidePasswordIn(const std::string& url, std::span<char*> arguments) {
  if (url.find('@') == std::string::npos && url.find("password") == std::string::npos) return;
  for (char* const argument : arguments) {
    if (char* const found = std::strstr(argument, url.c_str())) std::memset(found, '*', url.size());
  }
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, 0);
  randombytes_buf(bytes.data(), count);
  return bytes;
}

std::string Sha256(std::string_view data) {
  std::string digest(crypto_hash_sha256_BYTES, 0);
  crypto_hash_sha256(MutableBytes(digest), Bytes(data), data.size());
  return digest;
}

Secret DeriveKey(const Secret& key, std::string_view purpose) {
  crypto_auth_hmacsha256_state state;
  unsigned char derived[crypto_auth_hmacsha256_BYTES];
  crypto_auth_hmacsha256_init(&state, Bytes(key.Reveal()), key.Reveal().size());
  crypto_auth_hmacsha256_update(&state, Bytes(purpose), purpose.size());
  crypto_auth_hmacsha256_final(&state, derived);
  Secret result(Chars(derived, sizeof derived));
  sodium_memzero(derived, sizeof derived);
  return result;
}

bool EqualsInConstantTime(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || sodium_memcmp(a.data(), b.data(), a.size()) == 0);
}

std::string EncodeBase64(std::string_view bytes, Base64 alphabet) {
  const int variant =
      alphabet == Base64::kUrl ? sodium_base64_VARIANT_URLSAFE_NO_PADDING : sodium_base64_VARIANT_ORIGINAL;
  std::string text(sodium_base64_encoded_len(bytes.size(), variant), 0);
  sodium_bin2base64(text.data(), text.size(), Bytes(bytes), bytes.size(), variant);
  text.pop_back();
  return text;
}

std::optional<std::string> DecodeBase64(std::string_view text, Base64 alphabet) {
  const int variant = alphabet == Base64::kUrl ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
                                               : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  std::string bytes(text.size(), 0);
  size_t size = 0;
  if (!text.empty() && sodium_base642bin(MutableBytes(bytes), bytes.size(), text.data(), text.size(), nullptr,
                                         &size, nullptr, variant) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

std::string EncodeHex(std::string_view bytes) {
  std::string text(bytes.size() * 2 + 1, 0);
  sodium_bin2hex(text.data(), text.size(), Bytes(bytes), bytes.size());
  text.pop_back();
  return text;
}

std::optional<std::string> DecodeHex(std::string_view text) {
  std::string bytes(text.size() / 2, 0);
  if (!text.empty() && sodium_hex2bin(MutableBytes(bytes), bytes.size(), text.data(), text.size(), nullptr,
                                      nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace nimbus
