#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nimbus {

constexpr char ToLower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsAlphanumeric(char c) { return IsDigit(c) || (ToLower(c) >= 'a' && ToLower(c) <= 'z'); }

constexpr bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (ToLower(a[i]) != ToLower(b[i])) return false;
  }
  return true;
}

std::string ToLower(std::string_view text);

// Without the spaces, tabs and line ends around it.
std::string_view Trim(std::string_view text);

// Without the byte order mark that some editors put at the start of a UTF-8 file.
constexpr std::string_view WithoutBom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// What stands before and after the first `separator`; all of `text` and nothing if there is none.
std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator);

// The pieces between separators, empty ones too. Empty text has no pieces.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string Join(const std::vector<std::string>& pieces, std::string_view separator);

// The number, if that is all of `text` and it fits.
template <typename T>
std::optional<T> ParseInteger(std::string_view text, int base = 10) {
  T value{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

// Untrusted text made safe for one line of a terminal or log: control characters become \xNN.
std::string Printable(std::string_view text);

// Printable text in double quotes, cut short if it is long. For naming a bad value in an error.
std::string Quoted(std::string_view text);

// Escapes all but the unreserved characters of RFC 3986.
std::string PercentEncode(std::string_view text);

// A malformed escape stays as it is, and so does '+'.
std::string PercentDecode(std::string_view text);

}  // namespace nimbus
