// Reads untrusted JSON into types, with errors that give the path of the value at fault.
//
// Reading never stops: a bad value gives a default and the first error is kept, so a parser is a plain list
// of assignments with one check at the end.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/base/json_fwd.h"
#include "common/base/result.h"

namespace nimbus {

// One value in a document. An absent key and a null are both "missing", and give the fallback.
class Node {
 public:
  explicit operator bool() const { return value_ != nullptr; }
  const Json* json() const { return value_; }
  const std::string& path() const { return path_; }

  Node operator[](std::string_view key) const;

  // Reports a missing value.
  const Node& Required() const;

  // Reports any other key, with the nearest of these.
  const Node& Keys(const std::vector<std::string_view>& known) const;

  // Each takes what people write for it: 8080 for "8080", "true" for true. No string may hold NUL.
  std::string String(std::string_view fallback = "") const;
  bool Bool(bool fallback) const;
  int64_t Integer(int64_t min, int64_t max, int64_t fallback = 0) const;

  // The index of the value among `choices`.
  size_t Choice(std::initializer_list<std::string_view> choices, size_t fallback = 0) const;

  std::vector<Node> Items(size_t limit) const;
  std::vector<std::string> Strings(size_t limit) const;
  std::vector<std::pair<std::string, Node>> Entries(size_t limit) const;

  // The string as `parse` reads it; nothing if it is missing or bad.
  template <typename T>
  std::optional<T> As(Result<T> (*parse)(std::string_view)) const {
    if (!*this) return std::nullopt;
    Result<T> parsed = parse(String());
    if (parsed) return std::move(*parsed);
    Reject(parsed.error().message);
    return std::nullopt;
  }

  void Reject(std::string_view why) const;

 private:
  friend class Reader;
  Node(const Json* value, std::string path, std::optional<Error>* error);
  bool Expect(bool matches, std::string_view what) const;

  const Json* value_;
  std::string path_;
  std::optional<Error>* error_;
};

class Reader {
 public:
  explicit Reader(const Json& document) : document_(document) {}

  Node root() { return {&document_, "", &error_}; }

  // `value`, unless something was rejected.
  template <typename T>
  Result<T> Finish(T value) {
    if (error_) return Failure(*error_);
    return value;
  }

 private:
  const Json& document_;
  std::optional<Error> error_;
};

// Runs `read`, a function from Node to a value, on a whole document.
template <typename Read>
auto ReadJson(const Json& document, Read read) {
  Reader reader(document);
  return reader.Finish(read(reader.root()));
}

}  // namespace nimbus
