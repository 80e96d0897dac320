#include "common/http/http1_response_parser.h"

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/text.h"

namespace nimbus::http {
namespace {

constexpr std::string_view kVersionStart = "HTTP/1.";

bool IsBlank(char c) { return c == ' ' || c == '\t'; }
bool IsPrintable(char c) { return c >= ' ' && c < 0x7f; }

}  // namespace

Result<> Http1ResponseParser::Feed(std::string_view& input) {
  while (!input.empty() && state_ != State::kDone) {
    if (state_ == State::kLength || state_ == State::kChunk || state_ == State::kUntilEof) {
      TakeBody(input);
    } else {
      TRY(TakeLineFrom(input));
    }
  }
  if (state_ == State::kDone) Finish();
  return {};
}

void Http1ResponseParser::TakeBody(std::string_view& input) {
  if (state_ == State::kUntilEof) return delegate_.OnBody(std::exchange(input, {}));
  const std::string_view data = TakeFront(input, remaining_);
  remaining_ -= data.size();
  overhead_ = 0;
  if (remaining_ == 0) state_ = state_ == State::kChunk ? State::kChunkEnd : State::kDone;
  delegate_.OnBody(data);
}

Result<> Http1ResponseParser::TakeLineFrom(std::string_view& input) {
  const size_t end = input.find('\n');
  const bool whole = end != std::string_view::npos;
  std::string_view line = TakeFront(input, whole ? end + 1 : input.size());
  overhead_ += line.size();
  if (overhead_ > kMaxHeadBytes)
    return Fail(Error::kInvalid, "its head, its trailers or a chunk's line is over {} KiB",
                kMaxHeadBytes / 1024);
  if (!whole) {
    line_ += line;
    return {};
  }
  std::string joined = std::exchange(line_, {});
  if (!joined.empty()) line = joined.append(line);
  const bool proper = line.ends_with("\r\n");
  doubtful_ |= !proper;
  line.remove_suffix(proper ? 2 : 1);
  return TakeLine(line);
}

Result<> Http1ResponseParser::TakeLine(std::string_view line) {
  if (state_ == State::kStatus) return TakeStatus(line);
  if (state_ == State::kChunkSize) return TakeChunkSize(line);
  if (state_ != State::kChunkEnd) return TakeFieldLine(line);
  if (!line.empty()) return Fail(Error::kInvalid, "a chunk is longer than it says");
  state_ = State::kChunkSize;
  return {};
}

Result<> Http1ResponseParser::TakeStatus(std::string_view line) {
  doubtful_ |= line.empty();
  if (line.empty()) return {};
  const auto [version, rest] = Cut(line, ' ');
  if (!version.starts_with(kVersionStart) || version.size() != kVersionStart.size() + 1 ||
      !IsDigit(version.back()))
    return Fail(Error::kInvalid, "it does not begin with HTTP/1");
  std::string_view reason = Trim(rest);
  const auto status = ParseInteger<int>(TakeFront(reason, 3));
  if (status < 100 || (!reason.empty() && IsDigit(reason.front())))
    return Fail(Error::kInvalid, "its status is not a number from 100 to 999");
  message_.http10 = version.back() == '0';
  message_.head.status = status.value_or(0);
  if (std::ranges::all_of(reason, IsPrintable)) message_.head.reason = Trim(reason);
  state_ = State::kFields;
  return {};
}

Result<> Http1ResponseParser::TakeFieldLine(std::string_view line) {
  if (!line.empty() && IsBlank(line.front())) {
    doubtful_ = true;
    if (!field_.empty()) field_.append(" ").append(Trim(line));
    return {};
  }
  if (!field_.empty()) TRY(TakeField(field_));
  field_ = line;
  if (!line.empty()) return {};
  if (state_ == State::kFields) {
    DeliverHead();
  } else {
    state_ = State::kDone;
  }
  return {};
}

Result<> Http1ResponseParser::TakeField(std::string_view field) {
  const auto [spelled, padded] = Cut(field, ':');
  const std::string_view name = Trim(spelled);
  const std::string_view value = Trim(padded);
  const bool readable = spelled.size() < field.size() && IsToken(name);
  doubtful_ |= !readable || name.size() < spelled.size() || field.find('\r') != std::string_view::npos;
  if (!readable || EqualsIgnoringCase(name, "te")) return {};
  if (!IsConnectionField(name)) {
    message_.fields.Add(name, value);
    return {};
  }
  if (state_ == State::kTrailers) return {};
  if (EqualsIgnoringCase(name, "content-length")) return TakeLengths(value);
  if (EqualsIgnoringCase(name, "transfer-encoding")) return TakeCodings(value);
  if (EqualsIgnoringCase(name, "connection")) message_.connection.append(value).append(",");
  if (EqualsIgnoringCase(name, "upgrade") && std::ranges::all_of(value, IsPrintable))
    message_.head.upgrade = value;
  return {};
}

Result<> Http1ResponseParser::TakeLengths(std::string_view list) {
  std::optional<uint64_t>& known = message_.head.content_length;
  do {
    const auto length = ParseInteger<uint64_t>(Trim(TakeFront(list, list.find(','))));
    if (!length) return Fail(Error::kInvalid, "its Content-Length is not a number");
    if (known && known != length)
      return Fail(Error::kInvalid, "it has two different values of Content-Length");
    doubtful_ |= known.has_value();
    known = length;
  } while (!TakeFront(list, 1).empty());
  return {};
}

Result<> Http1ResponseParser::TakeCodings(std::string_view list) {
  doubtful_ |= message_.chunked || message_.http10 || !EqualsIgnoringCase(list, "chunked");
  for (const std::string_view choice : Split(list, ',')) {
    const std::string_view coding = Trim(choice);
    if (EqualsIgnoringCase(coding, "chunked")) {
      message_.chunked = true;
    } else if (!coding.empty() && !EqualsIgnoringCase(coding, "identity")) {
      return Fail(Error::kInvalid, "it has a Transfer-Encoding other than chunked, which was not asked for");
    }
  }
  return {};
}

Result<> Http1ResponseParser::TakeChunkSize(std::string_view line) {
  const std::string_view digits = TakeFront(line, line.find_first_not_of("0123456789abcdefABCDEF"));
  const auto size = ParseInteger<uint64_t>(digits, 16);
  const std::string_view extensions = Trim(line);
  if (!size || (!extensions.empty() && !extensions.starts_with(';')))
    return Fail(Error::kInvalid, "the size of a chunk is not a number");
  doubtful_ |= !line.empty();
  remaining_ = *size;
  state_ = remaining_ > 0 ? State::kChunk : State::kTrailers;
  return {};
}

void Http1ResponseParser::DeliverHead() {
  ResponseHead head = std::exchange(message_.head, {});
  head.headers = std::exchange(message_.fields, {});
  RemoveListed(message_.connection, head.headers);
  keep_alive_ = message_.http10 ? ListsToken(message_.connection, "keep-alive")
                                : !ListsToken(message_.connection, "close");
  if (message_.chunked) {
    doubtful_ |= head.content_length.has_value();
    head.content_length.reset();
  }
  remaining_ = head.content_length.value_or(0);
  overhead_ = 0;
  // A 304 and the answer to HEAD describe a body that is not there. A 204 that does may go on to send it.
  doubtful_ |= head.status == 204 && (message_.chunked || remaining_ > 0);
  head.has_body = AllowsBody(head_request_, head.status) && head.content_length != 0;
  if (!head.has_body) {
    state_ = State::kDone;
  } else if (message_.chunked) {
    state_ = State::kChunkSize;
  } else if (head.content_length) {
    state_ = State::kLength;
  } else {
    state_ = State::kUntilEof;
    keep_alive_ = false;
  }
  delegate_.OnResponseHead(std::move(head));
}

bool Http1ResponseParser::FinishAtEof() {
  if (state_ != State::kUntilEof) return false;
  Finish();
  return true;
}

void Http1ResponseParser::Finish() {
  const Headers trailers = std::exchange(message_, {}).fields;
  state_ = State::kStatus;
  overhead_ = 0;
  if (field_.capacity() > 1024) std::string().swap(field_);
  delegate_.OnEnd(trailers);
}

}  // namespace nimbus::http
