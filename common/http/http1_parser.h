// Parses untrusted HTTP/1 requests, strictly. No I/O: bytes in, events out.
//
// llhttp does the parsing. This adds what it lets through: bare LF, folded lines, empty names, two Host
// fields, and any Transfer-Encoding but one "chunked" on HTTP/1.1.
#pragma once

#include <llhttp.h>

#include <string>
#include <string_view>

#include "common/base/result.h"
#include "common/http/message.h"

namespace nimbus::http {

class Http1Parser {
 public:
  class Delegate {
   public:
    virtual void OnRequestHead(RequestHead&& head) = 0;
    virtual void OnBody(std::string_view data) = 0;
    virtual void OnEnd(const Headers& trailers) = 0;

   protected:
    ~Delegate() = default;
  };

  explicit Http1Parser(Delegate& delegate);
  Http1Parser(const Http1Parser&) = delete;

  // Consumes `input` up to the end of one message at most. Errors are final: kExhausted for a head over
  // the limit, and otherwise kInvalid.
  Result<> Feed(std::string_view& input);

  // As of the latest head.
  bool keep_alive() const { return keep_alive_; }

 private:
  enum class State { kHead, kLength, kChunked };

  // What the connection fields of the current head said.
  struct Framing {
    std::optional<std::string> host;
    std::string connection;
    std::string upgrade;
    bool chunked = false;
  };

  static const llhttp_settings_t& Settings();
  void Restart();
  Result<> FeedHead(std::string_view& input);
  Result<> FeedChunked(std::string_view& input);
  Result<size_t> ScanHead(std::string_view input, size_t& first_line_end);
  Result<> TakeMethod(std::string_view& piece);
  bool TakeField();
  Result<> DeliverHead();
  Result<RequestHead> MakeRequestHead();
  Failure ParserError() const;
  void Finish();

  Delegate& delegate_;
  llhttp_t parser_{};
  State state_ = State::kHead;
  bool keep_alive_ = false;
  bool method_complete_ = false;
  bool head_complete_ = false;
  char last_byte_ = 0;
  size_t line_size_ = 0;
  size_t lines_ = 0;
  size_t overhead_ = 0;  // Bytes of the head, or since the last byte of the body.
  uint64_t remaining_ = 0;
  const char* problem_ = nullptr;
  std::string_view original_;  // The piece of the head being parsed, and where llhttp reads it.
  const char* shown_ = nullptr;
  std::string method_;
  std::string target_;
  std::string name_;
  std::string value_;
  Framing framing_;
  Headers fields_;
};

}  // namespace nimbus::http
