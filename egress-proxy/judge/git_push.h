// Reads the commands at the start of an untrusted POST to git-receive-pack, and answers one. Pure.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/inflater.h"

namespace nimbus::egress {

struct Push {
  std::vector<std::string> refs;  // That it creates or moves.
  std::vector<std::string> deleted_refs;
  bool wants_report = false;
  bool wants_side_band = false;
};

class PushReader {
 public:
  // `encoding` is the request's Content-Encoding.
  explicit PushReader(std::string_view encoding);

  // Both fail for what is not a push, or has an option that does more than move its refs.
  Result<> Feed(std::string_view data);
  Result<> End();

  // Every command and option has been read. What follows is the pack.
  bool complete() const { return part_ == Part::kPack; }
  const Push& push() const { return push_; }

 private:
  enum class Part {
    kFirst,
    kCommands,
    kCertificateHead,
    kCertificateCommands,
    kSignature,
    kAfterCertificate,
    kAfterCommands,
    kOptions,
    kPack
  };

  Result<> FeedPlain(std::string_view data);
  Result<> TakeFlush();
  Result<> TakeLine(std::string_view line);
  Result<> TakeFirst(std::string_view line);
  Result<> TakeCertified(std::string_view line);
  Result<> TakeCommand(std::string_view line);

  bool decodable_;
  std::optional<Inflater> inflater_;
  std::string unread_;
  size_t plain_bytes_ = 0;
  size_t named_bytes_ = 0;
  Part part_ = Part::kFirst;
  Push push_;
};

inline constexpr std::string_view kPushResultType = "application/x-git-receive-pack-result";

// The body with which a server turns down every ref. git prints `reason` beside each, and `advice` above.
std::string RejectPush(const Push& push, std::string_view reason, std::string_view advice);

}  // namespace nimbus::egress
