// However a stream is cut into pieces, it must give the same frames. Each then goes to the message readers.
#include "common/base/json.h"
#include "proto/daemon/connect.h"
#include "proto/daemon/daemon_process.h"
#include "tests/fuzz/fuzz.h"

namespace nimbus {
namespace {

std::vector<std::string> Messages(const std::vector<std::string_view>& pieces) {
  connect_rpc::FrameReader reader;
  std::vector<std::string> messages;
  for (const std::string_view piece : pieces) {
    reader.Append(piece);
    while (const auto frame = reader.Next().value_or(std::nullopt)) {
      messages.emplace_back(frame->message);
    }
  }
  return messages;
}

void ReadAsEverything(std::string_view message) {
  std::ignore = daemon::ParseProcessEvent(message);
  std::ignore = connect_rpc::ReadEndOfStream(message);
  if (const Result<Json> json = ParseJson(message)) std::ignore = ReadJson(*json, daemon::ReadStartRequest);
  if (const std::optional<std::string> bytes = connect_rpc::DecodeBytes(message)) {
    std::string text;
    connect_rpc::AppendBytes(text, *bytes);
    Require(connect_rpc::DecodeBytes(text) == bytes, "bytes survive base64");
  }
}

}  // namespace

void Fuzz(std::string_view input) {
  const std::vector<std::string> messages = Messages({input});
  Require(messages == Messages(Pieces(input)), "how the input is split changes nothing");
  for (const std::string& message : messages) ReadAsEverything(message);
  ReadAsEverything(input);
}

}  // namespace nimbus
