#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "egress-proxy/credentials/secret_finder.h"

namespace nimbus::egress {

// Overwrites secrets with as many '*', so lengths and offsets stay true. No I/O.
class Masker {
 public:
  using Sink = std::function<void(std::string_view)>;

  // The secrets are not empty, have no control characters, and outlive the masker.
  explicit Masker(const std::vector<std::string_view>& secrets);

  // The occurrences that begin before `limit`.
  std::vector<Span> Find(std::string_view text, size_t limit) const;
  [[nodiscard]] bool Finds(std::string_view text) const;
  std::string Masked(std::string_view text) const;

  // For a stream. Bytes are released through the last control character, such as a line end, or once they lie
  // too far back to begin a secret that is still incomplete. The client sees where the pieces end, so that
  // must never depend on whether the text resembles a secret: it could test one guess after another.
  void Feed(std::string_view data, const Sink& sink);

  // Releases all that is held, at the end of a message.
  void Flush(const Sink& sink) { Release(held_.size(), sink); }

  // Whether anything in the stream has been masked.
  bool has_masked() const { return has_masked_; }

 private:
  void Release(size_t count, const Sink& sink);

  std::vector<SecretFinder> finders_;
  size_t most_held_ = 0;
  std::string held_;    // Unmasked.
  size_t covered_ = 0;  // How much of it belongs to a secret whose beginning has been released.
  bool has_masked_ = false;
};

}  // namespace nimbus::egress
