#include "egress-proxy/judge/link_scanner.h"

#include <algorithm>
#include <cstring>

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "proto/policy/url.h"

namespace nimbus::egress {
namespace {

constexpr size_t kNeedsMore = std::string_view::npos;
constexpr size_t kLookBehind = 16;
constexpr size_t kLookAhead = 8;

// Every link has one of these near its beginning: href=, url(, https:, "/path and @import.
constexpr char kSigns[] = "=(:/@";
constexpr char kEndsOfBareUrl[] = " \t\r\n\"'<>`";

constexpr std::pair<std::string_view, char> kEscapes[] = {
    {"&amp;", '&'},   {"&#38;", '&'},   {"&#038;", '&'},  {"&#x26;", '&'},  {"&#39;", '\''},
    {"&#x27;", '\''}, {"&#x2F;", '/'},  {"&#x2f;", '/'},  {"&#47;", '/'},   {"&#x3D;", '='},
    {"&#x3d;", '='},  {"&#61;", '='},   {"&#43;", '+'},   {"&#x2B;", '+'},  {"\\/", '/'},
    {"\\u0026", '&'}, {"\\u003d", '='}, {"\\u003D", '='}, {"\\u002f", '/'}, {"\\u002F", '/'}};

void Unescape(std::string_view text, std::string& plain) {
  plain.clear();
  while (true) {
    plain.append(TakeFront(text, text.find_first_of("&\\")));
    if (text.empty()) return;
    const auto* const escape =
        std::ranges::find_if(kEscapes, [&](const auto& each) { return text.starts_with(each.first); });
    const bool escaped = escape != std::end(kEscapes);
    plain += escaped ? escape->second : text.front();
    text.remove_prefix(escaped ? escape->first.size() : 1);
  }
}

// In prose, what ends a sentence or a bracket is seldom part of the URL.
std::string_view WithoutPunctuation(std::string_view url) {
  for (const std::string_view escaped : {"\\n", "\\r", "&quot;", "&lt;", "]("})
    url = url.substr(0, url.find(escaped));
  const std::string_view punctuation = url.find('(') == std::string_view::npos ? ".,;:!?]\\)" : ".,;:!?]\\";
  return url.substr(0, url.find_last_not_of(punctuation) + 1);
}

bool IsQuote(char c) { return c == '"' || c == '\''; }

}  // namespace

// In slices, since the search for the end of a link runs on to the end of the text.
void LinkScanner::Feed(std::string_view data) {
  while (!data.empty()) Scan(TakeFront(data, 4 * kMaxLinkBytes));
}

void LinkScanner::Scan(std::string_view data) {
  // The C library's searches are the fast ones, and would stop at a zero.
  const size_t fresh = text_.size();
  text_.append(data);
  if (data.find('\0') != std::string_view::npos)
    std::replace(text_.begin() + static_cast<ptrdiff_t>(fresh), text_.end(), '\0', ' ');
  while (true) {
    scanned_ += std::strcspn(text_.c_str() + scanned_, kSigns);
    const size_t next = scanned_ + kLookAhead < text_.size() ? Look(scanned_) : kNeedsMore;
    if (next == kNeedsMore) break;
    scanned_ = next;
  }
  const size_t done = scanned_ - std::min(scanned_, kLookBehind);
  text_.erase(0, done);
  scanned_ -= done;
}

void LinkScanner::Finish() { Feed(std::string(kLookAhead + 1, '\n')); }

size_t LinkScanner::Look(size_t at) {
  switch (text_[at]) {
    case '=':
      return AtEquals(at);
    case ':':
      return AtColon(at);
    case '/':
      return AtSlash(at);
    case '(':
      return Follows(at, "url") || Follows(at, "]") ? TakeValue(at + 1, ") \n") : at + 1;
    default:
      return text_.compare(at, 7, "@import") == 0 && IsQuote(text_[at + 8]) ? TakeValue(at + 8, "") : at + 1;
  }
}

size_t LinkScanner::AtEquals(size_t at) {
  constexpr char kEnds[] = " \t\r\n\"'<>";
  if (Follows(at, "href")) return TakeValue(at + 1, kEnds, /*is_list=*/false, Follows(at, "<base href"));
  if (Follows(at, "srcset")) return TakeValue(at + 1, kEnds, /*is_list=*/true);
  const bool is_link = Follows(at, "src") || Follows(at, "url") || Follows(at, "action") ||
                       Follows(at, "poster") || Follows(at, "data");
  return is_link ? TakeValue(at + 1, kEnds) : at + 1;
}

size_t LinkScanner::AtColon(size_t at) {
  const bool tls = Follows(at, "https");
  if ((!tls && !Follows(at, "http")) || (text_[at + 1] != '/' && text_[at + 1] != '\\')) return at + 1;
  std::string_view url;
  const size_t next = TakeUntil(at - (tls ? 5 : 4), kEndsOfBareUrl, url);
  const std::string_view trimmed = WithoutPunctuation(url);
  Report(trimmed);
  if (trimmed != url) Report(url);
  return next;
}

// A string of JSON or JavaScript that begins as a path does. <img alt=""/> is none.
size_t LinkScanner::AtSlash(size_t at) {
  size_t start = at;
  while (start > 0 && at - start < 2 && (text_[start - 1] == '.' || text_[start - 1] == '\\')) --start;
  if (start == 0 || !IsQuote(text_[start - 1]) || text_[at + 1] == '>') return at + 1;
  std::string_view path;
  const size_t next = TakeUntil(start, kEndsOfBareUrl, path);
  Report(path);
  return next;
}

size_t LinkScanner::TakeValue(size_t from, const char* unquoted_ends, bool is_list, bool is_base) {
  std::string_view value;
  const bool quoted = IsQuote(text_[from]);
  const char* const quoted_ends = text_[from] == '"' ? "\"<" : "'<";
  const size_t next =
      quoted ? TakeUntil(from + 1, quoted_ends, value) : TakeUntil(from, unquoted_ends, value);
  if (!is_list) {
    Report(value, is_base);
    return next;
  }
  // "small.png 1x, large.png 2x"
  for (std::string_view word : Split(value, ' ')) {
    word = Trim(word);
    const size_t comma = word.find(',');
    const bool is_size =
        !word.empty() && IsDigit(word.front()) && word.find_first_not_of("0123456789.xw") >= comma;
    if (is_size) word.remove_prefix(std::min(comma, word.size() - 1) + 1);
    Report(word.ends_with(',') ? word.substr(0, word.size() - 1) : word);
  }
  return next;
}

// Leaves `link` empty if the end has not arrived, or is too far.
size_t LinkScanner::TakeUntil(size_t from, const char* ends, std::string_view& link) const {
  const size_t size = std::strcspn(text_.c_str() + from, ends);
  if (size > kMaxLinkBytes) return from + kMaxLinkBytes;
  if (from + size == text_.size()) return kNeedsMore;
  link = std::string_view(text_).substr(from, size);
  return from + size;
}

bool LinkScanner::Follows(size_t at, std::string_view lower_case) const {
  const size_t size = lower_case.size();
  return at >= size && ToLower(text_[at - 1]) == lower_case.back() &&
         EqualsIgnoringCase(std::string_view(text_).substr(at - size, size), lower_case);
}

void LinkScanner::Report(std::string_view link, bool is_base) {
  if (link.empty() || link.front() == '#') return;
  if (link.find('&') != std::string_view::npos || link.find('\\') != std::string_view::npos) {
    Unescape(link, unescaped_);
    link = unescaped_;
  }
  on_link_(link, is_base);
}

}  // namespace nimbus::egress
