// JSON text in and out, so that the routes need not include the JSON library.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "proto/daemon/daemon.h"

namespace nimbus::sandboxd {

// Parses untrusted `text` and has `read` take what it wants. Fails if that rejected anything.
Result<> ReadMessage(std::string_view text, const std::function<void(const Node&)>& read);

template <typename T>
Result<T> ParseMessage(std::string_view text, T (*read)(const Node&)) {
  T value{};
  TRY(ReadMessage(text, [&](const Node& node) { value = read(node); }));
  return value;
}

std::string Encode(const daemon::Status& status);
std::string Encode(const daemon::Event& event);
std::string Encode(const daemon::Stats& stats);
std::string EncodeRefusal(const Error& error, int status, bool as_connect);

class Commands;
// The answer of List.
std::string EncodeRunning(const Commands& commands);

}  // namespace nimbus::sandboxd
