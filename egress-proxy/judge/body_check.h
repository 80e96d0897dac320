#pragma once

#include "egress-proxy/judge/judge.h"
#include "egress-proxy/judge/method_override.h"

namespace nimbus::egress {

// What the body of a request adds to the facts of its head, and how much of it must be seen before the
// request may go out. Bodies are untrusted. Pure.
class BodyCheck {
 public:
  // `head` outlives the check.
  explicit BodyCheck(const http::RequestHead& head);

  // Whether a request that its head permits for this reason must wait for its body.
  bool MustHold(Reason reason);

  // False once it must be decided without waiting for more.
  bool MayHold(size_t body_size);

  // For a held body that has ended.
  void OnWhole(std::string_view body, const http::Headers& trailers);

  // For each piece of any body, held or not. True for the one that names a method override.
  bool FindsOverride(std::string_view data);

  void Amend(RequestFacts& facts) const;
  bool proved_git_fetch() const { return git_ == Git::kFetch; }

 private:
  enum class Git { kUnchecked, kHeld, kFetch, kOther };

  const http::RequestHead& head_;
  Git git_ = Git::kUnchecked;
  bool labelled_form_ = false;
  std::optional<FormScanner> form_;
};

}  // namespace nimbus::egress
