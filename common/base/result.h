#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace nimbus {

// An expected failure. The message is for a person: it begins "cannot" and gains context on the way up.
struct Error {
  // What a caller can do about it; the APIs turn this into a status code.
  enum Kind { kInternal, kInvalid, kNotFound, kConflict, kDenied, kExhausted, kUnavailable, kTimeout };

  std::string message;
  Kind kind = kInternal;

  [[nodiscard]] Error Within(std::string_view context) const;
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

template <typename... Args>
[[nodiscard]] Failure Fail(Error::Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{fmt::format(format, std::forward<Args>(args)...), kind});
}

// "`what`: No such file or directory", with the kind that `number` implies.
[[nodiscard]] Error SystemError(std::string_view what, int number);

template <typename... Args>
[[nodiscard]] Failure FailErrno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  return Failure(SystemError(fmt::format(format, std::forward<Args>(args)...), number));
}

// Puts `context` before the message of a failed result.
template <typename T>
[[nodiscard]] Result<T> Within(std::string_view context, Result<T> result) {
  if (!result) return Failure(result.error().Within(context));
  return result;
}

}  // namespace nimbus

// Returns the error of a failed Result to the caller.
#define TRY(...)                                                                                \
  do {                                                                                          \
    if (auto tried = (__VA_ARGS__); !tried) return ::nimbus::Failure(std::move(tried.error())); \
  } while (false)

// The same, and otherwise assigns the value: `TRY_ASSIGN(const std::string text, ReadFile(path, limit));`
#define TRY_ASSIGN(target, ...) NIMBUS_TRY_ASSIGN(NIMBUS_JOIN(tried_, __LINE__), target, __VA_ARGS__)
#define NIMBUS_TRY_ASSIGN(result, target, ...)                      \
  auto result = (__VA_ARGS__);                                      \
  if (!result) return ::nimbus::Failure(std::move(result.error())); \
  target = std::move(*result)
#define NIMBUS_JOIN(a, b) NIMBUS_JOIN_NOW(a, b)
#define NIMBUS_JOIN_NOW(a, b) a##b
