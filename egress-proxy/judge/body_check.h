#pragma once

#include "egress-proxy/judge/git_push.h"
#include "egress-proxy/judge/git_step.h"
#include "egress-proxy/judge/judge.h"
#include "egress-proxy/judge/method_override.h"

namespace nimbus::egress {

// What the body of a request adds to the facts of its head. The head alone decides which protocol the body is
// read as, so what is found holds under any policy. Bodies are untrusted. Pure.
class BodyCheck {
 public:
  // `head` outlives the check.
  explicit BodyCheck(const http::RequestHead& head);

  // The facts with all that has been found. Their lists last as long as the check.
  void Amend(RequestFacts& facts) const;
  // After Amend: as they would be if the rest of the body were what the head announces.
  void Hope(RequestFacts& facts) const;
  // After Amend: without what nobody has checked.
  void Doubt(RequestFacts& facts) const;

  // Whether the body must be read before a decision that rests on hope can be carried out.
  bool Matters(const Policy& policy, const RequestFacts& hoped, const Decision& decision) const;

  // `held` is the whole body so far, and `trailers` are given once it has ended. It goes on where it stopped.
  void Read(std::string_view held, const http::Headers* trailers);
  bool reading() const { return progress_ == Progress::kReading; }
  bool concluded() const { return progress_ == Progress::kConcluded; }

  // For each piece of any body, held or not. True for the one that names a method override.
  bool FindsOverride(std::string_view data);

  // Why the body is not what its head announced, if it is not.
  const std::string& flaw() const { return flaw_; }
  // Null unless git waits for an answer in its own protocol.
  const Push* push() const;
  GitStep git_step() const { return git_step_; }

 private:
  enum class Progress { kUnread, kReading, kConcluded };
  enum class Proved { kNothing, kFetch, kPush, kMcp };

  Result<> ReadWhole(std::string_view body);
  Result<> ReadPush(std::string_view held, bool ended);

  const http::RequestHead& head_;
  bool labelled_form_ = false;
  GitStep git_step_ = GitStep::kNone;
  Progress progress_ = Progress::kUnread;
  Proved proved_ = Proved::kNothing;
  size_t read_bytes_ = 0;
  std::optional<FormScanner> form_;
  std::unique_ptr<PushReader> push_reader_;
  std::vector<std::string> tools_;
  std::string flaw_;
};

}  // namespace nimbus::egress
