// Finds what may be links in HTML, CSS, JSON, XML and plain text, as it streams by. No I/O.
//
// It parses none of these. A link too many only makes the others a little dearer, and one that is missed
// costs its bytes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace nimbus::egress {

class LinkScanner {
 public:
  // Gets each link with its escapes undone. `is_base` is for <base href>.
  using OnLink = std::function<void(std::string_view link, bool is_base)>;

  explicit LinkScanner(OnLink on_link) : on_link_(std::move(on_link)) {}

  // `data` is untrusted. How it is cut into pieces changes nothing of what is found.
  void Feed(std::string_view data);
  void Finish();

 private:
  void Scan(std::string_view data);

  // Each looks at the character at `at`, and gives the place to go on from, or npos if it needs more text.
  size_t Look(size_t at);
  size_t AtEquals(size_t at);
  size_t AtColon(size_t at);
  size_t AtSlash(size_t at);
  size_t TakeValue(size_t from, const char* unquoted_ends, bool is_list = false, bool is_base = false);
  size_t TakeUntil(size_t from, const char* ends, std::string_view& link) const;

  bool Follows(size_t at, std::string_view lower_case) const;
  void Report(std::string_view link, bool is_base = false);

  OnLink on_link_;
  std::string text_;  // A little of what has been scanned, and all that has not.
  size_t scanned_ = 0;
  std::string unescaped_;
};

}  // namespace nimbus::egress
