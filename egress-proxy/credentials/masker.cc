#include "egress-proxy/credentials/masker.h"

#include <algorithm>
#include <cstring>

namespace nimbus::egress {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

size_t Search(std::string_view text, std::string_view form, size_t from) {
  if (text.size() < from + form.size()) return kNowhere;
  const void* found = memmem(text.data() + from, text.size() - from, form.data(), form.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : kNowhere;
}

}  // namespace

bool Masker::Finds(std::string_view text) const {
  return std::ranges::any_of(forms_,
                             [&](std::string_view form) { return Search(text, form, 0) != kNowhere; });
}

size_t Masker::Overwrite(std::string_view text, std::string& copy, size_t boundary) const {
  size_t end = 0;
  for (const std::string_view form : forms_) {
    for (size_t at = Search(text, form, 0); at != kNowhere; at = Search(text, form, at + 1)) {
      std::fill_n(copy.data() + at, form.size(), '*');
      if (at <= boundary) end = std::max(end, at + form.size());
    }
  }
  return end;
}

std::string Masker::Masked(std::string_view text) const {
  std::string copy(text);
  Overwrite(text, copy, 0);
  return copy;
}

size_t Masker::OpenEnding(std::string_view text) const {
  size_t longest = 0;
  for (const std::string_view form : forms_) {
    size_t at = text.size() - std::min(text.size(), form.size() - 1);
    while ((at = text.find(form.front(), at)) != kNowhere && !form.starts_with(text.substr(at))) ++at;
    if (at != kNowhere) longest = std::max(longest, text.size() - at);
  }
  return longest;
}

void Masker::Feed(std::string_view data, const Sink& sink) {
  if (ending_.empty() && !Finds(data)) {
    const size_t clear = data.size() - OpenEnding(data);
    ending_ = data.substr(clear);
    return sink(data.substr(0, clear));
  }
  const std::string text = ending_.append(data);
  std::string masked = text;
  const size_t open = text.size() - OpenEnding(text);
  const size_t settled = std::max({open, sent_, Overwrite(text, masked, open)});
  sink(std::string_view(masked).substr(sent_, settled - sent_));
  ending_ = text.substr(open);
  sent_ = settled - open;
}

void Masker::Flush(const Sink& sink) {
  if (!ending_.empty()) sink(std::string_view(Masked(ending_)).substr(sent_));
  ending_.clear();
  sent_ = 0;
}

}  // namespace nimbus::egress
