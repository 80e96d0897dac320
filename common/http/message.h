// HTTP messages, the same for every version of the protocol.
//
// Headers hold end-to-end fields only. Host, framing and connection options are members of the head, and
// each connection writes its own, so a peer's framing is never passed on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nimbus::http {

inline constexpr size_t kMaxHeadBytes = 64 * 1024;

struct Field {
  std::string_view name;
  std::string_view value;
};

// Fields in order and in their own spelling; look-ups ignore case. A change invalidates all views.
class Headers {
 public:
  struct Iterator {
    const Headers* headers;
    size_t index;

    Field operator*() const { return (*headers)[index]; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  Headers() = default;
  Headers(std::initializer_list<Field> fields);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  size_t bytes() const { return text_.size(); }  // That it holds in memory.
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }
  Field operator[](size_t index) const {
    const Entry& entry = entries_[index];
    return {{text_.data() + entry.name, entry.name_size}, {text_.data() + entry.value, entry.value_size}};
  }

  // The first value of that name.
  std::optional<std::string_view> Get(std::string_view name) const;

  // CR, LF and NUL in a value become spaces, so no text can start a field of its own.
  void Add(std::string_view name, std::string_view value);
  void Set(std::string_view name, std::string_view value);
  void SetValue(size_t index, std::string_view value);
  void Remove(std::string_view name);

  // For parsers, which have checked the value already.
  void AddChecked(std::string_view name, std::string_view value);

 private:
  struct Entry {
    uint32_t name, name_size, value, value_size;
  };

  std::string text_;
  std::vector<Entry> entries_;
};

enum class Version { kHttp10, kHttp11, kHttp2 };

struct RequestHead {
  std::string method = "GET";
  std::string target = "/";  // Path and query, as sent. Empty for CONNECT.
  std::string authority;     // Host or :authority.
  Headers headers;
  bool has_body = false;  // Whether anything may follow the head. Without a length it is streamed.
  std::optional<uint64_t> content_length;
  std::string upgrade;  // The protocol asked for. After a 101, both bodies are its raw bytes.
  std::string scheme;   // From an absolute target or :scheme; otherwise empty.
  // A second statement of the host: that of an absolute or CONNECT target, or Host beside :authority.
  std::string target_authority;
  Version version = Version::kHttp11;

  std::string_view path() const;
  std::string_view query() const;
};

struct ResponseHead {
  int status = 200;
  Headers headers;
  std::optional<uint64_t> content_length;  // Without one the body is streamed.
  bool has_body = true;
  std::string upgrade;  // With 101.
  std::string reason;   // Empty for the usual phrase.
};

// Whether such a response can carry body bytes at all.
bool AllowsBody(bool head_request, int status);

// Whether `name` describes one connection or the framing, and so never stands in Headers.
bool IsConnectionField(std::string_view name);

// Whether `text` can be a method or the name of a field.
bool IsToken(std::string_view text);

// Whether a comma-separated value has `token`, in any case.
bool ListsToken(std::string_view list, std::string_view token);

// Removes the further fields that the value of Connection names as being for this hop alone.
void RemoveListed(std::string_view list, Headers& fields);

// The first value of a query parameter, decoded as a form ('+' is a space).
std::optional<std::string> QueryParameter(std::string_view query, std::string_view name);

std::string_view ReasonPhrase(int status);

}  // namespace nimbus::http
