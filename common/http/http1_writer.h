// Writes HTTP/1.1 messages, with framing of our own.
#pragma once

#include "common/http/message.h"
#include "common/io/stream.h"

namespace nimbus::http {

class Http1Writer {
 public:
  void WriteHead(ByteSink& stream, const RequestHead& head);

  // What a response's framing depends on.
  struct Recipient {
    bool head_request = false;
    bool http10 = false;
    bool wants_trailers = false;
    bool keep_alive = false;
  };
  void WriteHead(ByteSink& stream, const ResponseHead& head, const Recipient& recipient);

  // Bytes beyond the announced length are dropped, so they can't pass for another message.
  void WriteBody(ByteSink& stream, std::string_view data);

  // False if the body was not as long as announced.
  [[nodiscard]] bool End(ByteSink& stream, const Headers& trailers);

  // Whether only closing the connection can end the body.
  bool until_close() const { return framing_ == Framing::kUntilClose; }

  // From here on the body is raw bytes.
  void Upgrade() { framing_ = Framing::kUntilClose; }

 private:
  enum class Framing { kNone, kLength, kChunked, kUntilClose };

  void Frame(Framing framing, std::optional<uint64_t> length, std::string& out);

  Framing framing_ = Framing::kNone;
  uint64_t remaining_ = 0;
  bool overran_ = false;
};

}  // namespace nimbus::http
