// Adds what the response to a charged read has to say to the known texts. No I/O.
#pragma once

#include <optional>
#include <string>

#include "common/base/inflater.h"
#include "common/http/message.h"
#include "egress-proxy/judge/charge.h"
#include "egress-proxy/judge/link_scanner.h"

namespace nimbus::egress {

// All input is untrusted. What it cannot decode, or what is beyond a limit, teaches nothing and is no error.
class Learner {
 public:
  // `known` outlives it.
  Learner(const Description& read, KnownTexts& known) : host_(read.host), base_(read.url), known_(known) {}
  Learner(const Learner&) = delete;

  // Also for informational heads.
  void OnHead(const http::ResponseHead& head);
  void OnBody(std::string_view data);
  void OnEnd();

 private:
  void LearnField(std::string_view name, std::string_view value);
  void LearnLink(std::string_view link, bool is_base = false);
  Result<> Scan(std::string_view text);

  std::string host_;
  std::string base_;
  KnownTexts& known_;
  std::optional<LinkScanner> scanner_;  // While there is text to scan.
  std::optional<Inflater> inflater_;
  std::string url_;
  size_t scanned_bytes_ = 0;
  size_t link_bytes_ = 0;
};

}  // namespace nimbus::egress
