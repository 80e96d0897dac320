// What a piece of text may stand for, once URL, JSON, source code or HTML escapes are undone. No I/O.
#pragma once

#include <array>
#include <string_view>

namespace nimbus::egress {

// No escape takes more than this for each byte that it stands for. The longest is `\\\u003d`.
inline constexpr size_t kLongestSpelling = 8;

// No escape is longer than this. The longest is a pair of surrogates.
inline constexpr size_t kLongestEscape = 2 * kLongestSpelling;

constexpr bool BeginsEscape(char c) { return c == '%' || c == '\\' || c == '&'; }

// A form spells a space as '+', and a server may read a '+' as a space.
constexpr char Twin(char c) { return c == ' ' ? '+' : c == '+' ? ' ' : c; }

// The first `length` bytes of a text, read as one byte or one character.
struct Reading {
  size_t length = 0;
  std::array<char, 4> bytes{};
  size_t size = 0;

  std::string_view meaning() const { return {bytes.data(), size}; }
};

// Every way to read the beginning of a text that is not empty, from the shortest to the longest.
class Readings {
 public:
  explicit Readings(std::string_view text);

  const Reading* begin() const { return readings_.data(); }
  const Reading* end() const { return readings_.data() + count_; }

 private:
  void AddPercentEscapes(std::string_view text);
  void AddBackslashEscape(std::string_view text, size_t backslashes);
  void AddEntity(std::string_view text);
  void AddByte(size_t length, unsigned byte);
  void AddCharacter(size_t length, unsigned code_point);

  std::array<Reading, 5> readings_;
  size_t count_ = 0;
};

}  // namespace nimbus::egress
