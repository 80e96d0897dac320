#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nimbus::egress {

// Overwrites secrets with as many '*', so lengths and offsets stay true. No I/O.
class Masker {
 public:
  using Sink = std::function<void(std::string_view)>;

  // The forms are not empty, and outlive the masker.
  explicit Masker(std::vector<std::string_view> forms) : forms_(std::move(forms)) {}

  [[nodiscard]] bool Finds(std::string_view text) const;
  std::string Masked(std::string_view text) const;

  // For a stream. Only an ending that could be the beginning of a secret is held back.
  void Feed(std::string_view data, const Sink& sink);
  void Flush(const Sink& sink);

 private:
  // Returns where the last masked byte ends among those matches that begin at or before `boundary`.
  size_t Overwrite(std::string_view text, std::string& copy, size_t boundary) const;
  size_t OpenEnding(std::string_view text) const;

  std::vector<std::string_view> forms_;
  std::string ending_;  // The stream's open ending, unmasked.
  size_t sent_ = 0;     // How much of it has gone out already, as the tail of a masked secret.
};

}  // namespace nimbus::egress
