// Parses untrusted HTTP/1 responses. No I/O: bytes in, events out.
//
// It is as lenient as curl, since a workload can't mend the servers that it reads from. That is safe because
// each response is framed anew, and a connection is not kept after one that could be read in another way.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.h"
#include "common/http/message.h"

namespace nimbus::http {

class Http1ResponseParser {
 public:
  class Delegate {
   public:
    virtual void OnResponseHead(ResponseHead&& head) = 0;
    virtual void OnBody(std::string_view data) = 0;
    virtual void OnEnd(const Headers& trailers) = 0;

   protected:
    ~Delegate() = default;
  };

  explicit Http1ResponseParser(Delegate& delegate) : delegate_(delegate) {}

  // Consumes `input` up to the end of one message at most. Errors are final, and never quote the input.
  Result<> Feed(std::string_view& input);

  // The peer has closed. True if that ends the body, which is then reported.
  bool FinishAtEof();

  void set_head_request(bool head_request) { head_request_ = head_request; }

  // Whether the connection may carry another request, as of the latest message.
  bool keep_alive() const { return keep_alive_ && !doubtful_; }

 private:
  enum class State { kStatus, kFields, kLength, kUntilEof, kChunkSize, kChunk, kChunkEnd, kTrailers, kDone };

  // What has been read of the current message.
  struct Message {
    ResponseHead head;
    Headers fields;
    std::string connection;
    bool http10 = false;
    bool chunked = false;
  };

  void TakeBody(std::string_view& input);
  Result<> TakeLineFrom(std::string_view& input);
  Result<> TakeLine(std::string_view line);
  Result<> TakeStatus(std::string_view line);
  Result<> TakeFieldLine(std::string_view line);
  Result<> TakeField(std::string_view field);
  Result<> TakeLengths(std::string_view list);
  Result<> TakeCodings(std::string_view list);
  Result<> TakeChunkSize(std::string_view line);
  void DeliverHead();
  void Finish();

  Delegate& delegate_;
  State state_ = State::kStatus;
  Message message_;
  std::string line_;     // Its beginning, if that came in an earlier piece.
  std::string field_;    // The next line may continue it.
  size_t overhead_ = 0;  // Bytes of the head, or since the last byte of the body.
  uint64_t remaining_ = 0;
  bool head_request_ = false;
  bool keep_alive_ = false;
  bool doubtful_ = false;
};

}  // namespace nimbus::http
