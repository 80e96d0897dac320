#include "egress-proxy/credentials/spelling.h"

#include <optional>
#include <utility>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

constexpr size_t kMostBackslashes = 3;  // JSON inside a JSON string.
constexpr size_t kLongestEntity = std::string_view("&#x10FFFF;").size();
// Those of HTML that stand for ASCII punctuation.
constexpr std::pair<std::string_view, char> kNamedEntities[] = {
    {"amp", '&'},    {"lt", '<'},     {"gt", '>'},     {"quot", '"'},   {"apos", '\''},  {"sol", '/'},
    {"bsol", '\\'},  {"plus", '+'},   {"equals", '='}, {"lowbar", '_'}, {"period", '.'}, {"comma", ','},
    {"colon", ':'},  {"semi", ';'},   {"excl", '!'},   {"quest", '?'},  {"num", '#'},    {"dollar", '$'},
    {"percnt", '%'}, {"commat", '@'}, {"ast", '*'},    {"Hat", '^'},    {"grave", '`'},  {"vert", '|'},
    {"verbar", '|'}, {"lpar", '('},   {"rpar", ')'},   {"lsqb", '['},   {"rsqb", ']'},   {"lbrack", '['},
    {"rbrack", ']'}, {"lcub", '{'},   {"rcub", '}'},   {"lbrace", '{'}, {"rbrace", '}'}};

// The number that `digits` hexadecimal digits spell, if `text` begins with `prefix` and then those.
std::optional<unsigned> HexAfter(std::string_view text, std::string_view prefix, size_t digits) {
  if (!text.starts_with(prefix) || text.size() < prefix.size() + digits) return std::nullopt;
  return ParseInteger<unsigned>(text.substr(prefix.size(), digits), 16);
}

bool IsPunctuation(char c) { return c >= ' ' && c <= '~' && !IsAlphanumeric(c); }
bool IsHighSurrogate(unsigned unit) { return unit >= 0xd800 && unit < 0xdc00; }
bool IsLowSurrogate(unsigned unit) { return unit >= 0xdc00 && unit < 0xe000; }

}  // namespace

Readings::Readings(std::string_view text) {
  AddByte(1, text.front());
  if (text.front() == '%') AddPercentEscapes(text);
  if (text.front() == '&') AddEntity(text);
  for (size_t count = 1; count <= kMostBackslashes && count < text.size() && text[count - 1] == '\\'; ++count)
    AddBackslashEscape(text, count);
}

void Readings::AddPercentEscapes(std::string_view text) {
  if (const auto byte = HexAfter(text, "%", 2)) AddByte(3, *byte);
  // A URL inside the query of another.
  if (const auto byte = HexAfter(text, "%25", 2)) AddByte(5, *byte);
}

void Readings::AddBackslashEscape(std::string_view text, size_t backslashes) {
  const std::string_view rest = text.substr(backslashes);
  if (IsPunctuation(rest.front())) return AddByte(backslashes + 1, rest.front());
  if (const auto byte = HexAfter(rest, "x", 2)) return AddByte(backslashes + 3, *byte);
  const auto unit = HexAfter(rest, "u", 4);
  if (!unit) return;
  const size_t length = backslashes + 5;
  if (!IsHighSurrogate(*unit)) return AddCharacter(length, *unit);
  const auto low = HexAfter(text.substr(length), text.substr(0, backslashes + 1), 4);
  if (low && IsLowSurrogate(*low))
    AddCharacter(2 * length, 0x10000 + ((*unit & 0x3ff) << 10) + (*low & 0x3ff));
}

void Readings::AddEntity(std::string_view text) {
  const size_t semicolon = text.substr(0, kLongestEntity).find(';');
  if (semicolon == std::string_view::npos) return;
  const std::string_view name = text.substr(1, semicolon - 1);
  for (const auto& [known, byte] : kNamedEntities) {
    if (name == known) return AddByte(semicolon + 1, byte);
  }
  if (!name.starts_with('#')) return;
  const bool hexadecimal = name.starts_with("#x") || name.starts_with("#X");
  const auto code_point =
      hexadecimal ? ParseInteger<unsigned>(name.substr(2), 16) : ParseInteger<unsigned>(name.substr(1));
  if (code_point && *code_point <= 0x10ffff) AddCharacter(semicolon + 1, *code_point);
}

void Readings::AddByte(size_t length, unsigned byte) {
  if (length <= kLongestSpelling) readings_.at(count_++) = {length, {static_cast<char>(byte)}, 1};
}

void Readings::AddCharacter(size_t length, unsigned code_point) {
  // Many servers read the bytes of a header as Latin-1, and escape each by itself.
  if (code_point <= 0xff) AddByte(length, code_point);
  if (code_point < 0x80) return;
  Reading& utf8 = readings_.at(count_++);
  utf8.length = length;
  utf8.size = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
  for (size_t i = utf8.size - 1; i > 0; --i) {
    utf8.bytes[i] = static_cast<char>(0x80 | (code_point & 0x3f));
    code_point >>= 6;
  }
  utf8.bytes[0] = static_cast<char>((0xff00 >> utf8.size) | code_point);
}

}  // namespace nimbus::egress
