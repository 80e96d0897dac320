#include "egress-proxy/credentials/masker.h"

#include <algorithm>

namespace nimbus::egress {
namespace {

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' '; }

std::string Overwritten(std::string_view text, const std::vector<Span>& spans) {
  std::string copy(text);
  for (const Span& span : spans)
    std::fill(copy.data() + span.begin, copy.data() + std::min(span.end, copy.size()), '*');
  return copy;
}

}  // namespace

Masker::Masker(const std::vector<std::string_view>& secrets) {
  finders_.reserve(secrets.size());
  for (const std::string_view secret : secrets) {
    const SecretFinder& finder = finders_.emplace_back(secret);
    most_held_ = std::max(most_held_, finder.longest() - 1);
  }
}

std::vector<Span> Masker::Find(std::string_view text, size_t limit) const {
  std::vector<Span> found;
  for (const SecretFinder& finder : finders_) finder.Find(text, limit, found);
  return found;
}

bool Masker::Finds(std::string_view text) const { return !Find(text, text.size()).empty(); }

std::string Masker::Masked(std::string_view text) const { return Overwritten(text, Find(text, text.size())); }

void Masker::Feed(std::string_view data, const Sink& sink) {
  size_t open = 0;  // How many bytes follow the last control character.
  while (open < std::min(data.size(), most_held_) && !IsControl(data[data.size() - open - 1])) ++open;
  if (open == data.size()) open = std::min(open + held_.size(), most_held_);
  held_.append(data);
  Release(held_.size() - open, sink);
}

void Masker::Release(size_t count, const Sink& sink) {
  if (count == 0) return;
  const std::string_view released = std::string_view(held_).substr(0, count);
  std::vector<Span> spans = Find(held_, count);
  if (covered_ > 0) spans.push_back({0, covered_});
  if (spans.empty()) {
    sink(released);
  } else {
    has_masked_ = true;
    covered_ = std::max(std::ranges::max(spans, {}, &Span::end).end, count) - count;
    sink(Overwritten(released, spans));
  }
  held_.erase(0, count);
}

}  // namespace nimbus::egress
