// For tests and fuzzing: what the parser makes of some input, written out again by the writer.
#pragma once

#include <string>
#include <vector>

#include "common/http/http1_parser.h"
#include "common/http/http1_response_parser.h"
#include "common/http/http1_writer.h"

namespace nimbus::http {

class Http1Transcript final : Http1Parser::Delegate, Http1ResponseParser::Delegate, Stream {
 public:
  enum class Kind { kRequest, kResponse };

  Http1Transcript(Kind kind, const std::vector<std::string_view>& pieces) {
    Http1Parser requests(*this);
    Http1ResponseParser responses(*this);
    for (std::string_view piece : pieces) {
      while (!piece.empty() && !failed)
        failed = !(kind == Kind::kRequest ? requests.Feed(piece) : responses.Feed(piece));
    }
  }

  std::string text;  // Whole messages only.
  size_t messages = 0;
  bool failed = false;

 private:
  void OnRequestHead(RequestHead&& head) override {
    if (head.target.empty()) head.target = head.target_authority;
    writer_.WriteHead(*this, head);
  }
  void OnResponseHead(ResponseHead&& head) override { writer_.WriteHead(*this, head, {.keep_alive = true}); }
  void OnBody(std::string_view data) override { body_ += data; }
  void OnEnd(const Headers& trailers) override {
    writer_.WriteBody(*this, std::exchange(body_, {}));
    if (!writer_.End(*this, trailers)) pending_ += "the body is not as long as announced";
    text += std::exchange(pending_, {});
    ++messages;
  }

  void Write(std::string_view data) override { pending_ += data; }
  size_t queued() const override { return 0; }
  void Pause(bool /*paused*/) override {}
  void Unread(std::string_view /*data*/) override {}
  void Shutdown() override {}
  void Close() override {}
  void Reset() override {}

  Http1Writer writer_;
  std::string body_;
  std::string pending_;
};

}  // namespace nimbus::http
