// Seeded inputs for property tests. The same seed gives the same cases, so a failure repeats.
#pragma once

#include <initializer_list>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace nimbus {

class RandomInputs {
 public:
  explicit RandomInputs(unsigned seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }

  // Up to `most` of these pieces, joined.
  std::string Text(std::initializer_list<std::string_view> pieces, size_t most) {
    std::string text;
    for (size_t count = Below(most + 1); count > 0; --count) text += pieces.begin()[Below(pieces.size())];
    return text;
  }

  // `text` as it might arrive from a network.
  std::vector<std::string_view> Pieces(std::string_view text) {
    std::vector<std::string_view> pieces;
    for (; !text.empty(); text.remove_prefix(pieces.back().size()))
      pieces.push_back(text.substr(0, 1 + Below(9)));
    return pieces;
  }

  // `text` with one byte changed, added or removed.
  std::string Damaged(std::string text) {
    const size_t at = Below(text.size());
    return text.replace(at, Below(2), Below(2), static_cast<char>(Below(256)));
  }

 private:
  std::mt19937 engine_;
};

}  // namespace nimbus
