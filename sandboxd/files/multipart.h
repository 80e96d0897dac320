// Takes apart an untrusted multipart/form-data body as it arrives, in bounded memory. It does no I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace nimbus::sandboxd {

// The value of `name` in a header such as `form-data; name="file"; filename="a.txt"`.
std::optional<std::string> HeaderParameter(std::string_view header, std::string_view name);

class MultipartParser {
 public:
  static constexpr size_t kMaxHeadBytes = 16 * 1024;

  class Sink {
   public:
    // A part without a file name is an ordinary form field.
    virtual Result<> OnPart(const std::optional<std::string>& file_name) = 0;
    virtual Result<> OnPartData(std::string_view data) = 0;

   protected:
    ~Sink() = default;
  };

  static Result<MultipartParser> Create(std::string_view content_type);

  // After a failure it must not be fed again.
  Result<> Feed(std::string_view data, Sink& sink);

  // Fails unless the closing boundary has come.
  Result<> Finish() const;

 private:
  enum class State { kPreamble, kAfterBoundary, kHead, kData, kDone };

  explicit MultipartParser(std::string_view boundary) : delimiter_("\r\n--" + std::string(boundary)) {}

  // Consumes from the front of `input`. False if it needs more.
  Result<bool> Step(std::string_view& input, Sink& sink);

  std::string delimiter_;
  std::string pending_ = "\r\n";  // The first boundary need not follow a line end.
  State state_ = State::kPreamble;
};

}  // namespace nimbus::sandboxd
