// Secrets, randomness, signatures and text encodings, on libsodium.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace nimbus {

// Bytes that must not reach a log or an error. It can't be formatted, and wipes itself.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string_view value) : value_(value) {}
  Secret(const Secret&) = default;
  Secret(Secret&&) = default;
  Secret& operator=(Secret other) noexcept {
    value_.swap(other.value_);
    return *this;
  }
  ~Secret();

  std::string_view Reveal() const { return value_; }

 private:
  std::string value_;
};

// Every user of the machine can read a process's arguments. If `url` holds a password, this overwrites it
// there.
void HidePasswordIn(const std::string& url, std::span<char*> arguments);

// An Ed25519 key pair.
class SigningKey {
 public:
  // Any 32 or more secret bytes; the same seed gives the same key.
  explicit SigningKey(const Secret& seed);

  const std::string& public_key() const { return public_key_; }
  std::string Sign(std::string_view message) const;

 private:
  Secret secret_key_;
  std::string public_key_;
};

[[nodiscard]] bool VerifySignature(std::string_view public_key, std::string_view message,
                                   std::string_view signature);

std::string RandomBytes(size_t count);
std::string Sha256(std::string_view data);

// 32 bytes that depend on both, and reveal neither `key` nor what it gives for another purpose.
Secret DeriveKey(const Secret& key, std::string_view purpose);

[[nodiscard]] bool EqualsInConstantTime(std::string_view a, std::string_view b);

// kStandard is written with padding and kUrl without. Both are read with or without it.
enum class Base64 { kStandard, kUrl };
std::string EncodeBase64(std::string_view bytes, Base64 alphabet = Base64::kStandard);
std::optional<std::string> DecodeBase64(std::string_view text, Base64 alphabet = Base64::kStandard);

std::string EncodeHex(std::string_view bytes);
std::optional<std::string> DecodeHex(std::string_view text);

// For C libraries that want unsigned bytes.
inline const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* MutableBytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}
inline std::string_view Chars(const unsigned char* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace nimbus
