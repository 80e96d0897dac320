#include "egress-proxy/judge/method_override.h"

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/text.h"

namespace nimbus::egress {
namespace {

// Enough to tell: `_method[`, with every byte percent-encoded.
constexpr size_t kLongestName = 24;

// PHP skips spaces before a name, ends it at '[' or NUL, and reads a leading '.' as '_'. Rack skips brackets.
constexpr std::string_view kSkipped = " +[]";

bool IsOverrideName(std::string_view encoded) {
  const std::string decoded = ToLower(PercentDecode(encoded));
  std::string_view rest = decoded;
  TakeFront(rest, rest.find_first_not_of(kSkipped));
  const std::string_view name = rest.substr(0, rest.find_first_of(std::string_view("[]\0", 3)));
  return name == "_method" || name == ".method";
}

bool IsSkipped(std::string_view encoded) {
  return PercentDecode(encoded).find_first_not_of(kSkipped) == encoded.npos;
}

// Some servers split parameters at ';' too.
bool IsSeparator(char c) { return c == '&' || c == ';'; }

bool MayBeginOverrideName(char c) { return c == '_' || c == '.' || c == '%'; }

}  // namespace

// CGI and its heirs read '_' in a header's name as '-'.
bool IsOverrideHeader(std::string_view name) {
  const auto is = [&](std::string_view known) {
    return std::ranges::equal(name, known, [](char a, char b) { return (a == '_' ? '-' : ToLower(a)) == b; });
  };
  return is("x-http-method-override") || is("x-http-method") || is("x-method-override");
}

bool HasOverrideParameter(std::string_view query) {
  while (!query.empty()) {
    const std::string_view parameter = TakeFront(query, query.find_first_of("&;"));
    TakeFront(query, 1);
    if (IsOverrideName(Cut(parameter, '=').first)) return true;
  }
  return false;
}

void FormScanner::Feed(std::string_view data) {
  while (!found_) {
    if (!in_name_) TakeFront(data, std::ranges::find_if(data, IsSeparator) - data.begin());
    if (data.empty()) return;
    const char c = TakeFront(data, 1).front();
    if (IsSeparator(c)) {
      name_.clear();
      in_name_ = true;
    } else if (c == '=' || name_.size() == kLongestName) {
      found_ = IsOverrideName(name_);
      in_name_ = false;
    } else {
      name_ += c;
      if (IsSkipped(name_)) name_.clear();
      in_name_ = name_.empty() || MayBeginOverrideName(name_.front());
    }
  }
}

}  // namespace nimbus::egress
