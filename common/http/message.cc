#include "common/http/message.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::http {

Headers::Headers(std::initializer_list<Field> fields) {
  for (const Field& field : fields) Add(field.name, field.value);
}

std::optional<std::string_view> Headers::Get(std::string_view name) const {
  for (size_t i = 0; i < size(); ++i) {
    if (entries_[i].name_size == name.size() && EqualsIgnoringCase((*this)[i].name, name))
      return (*this)[i].value;
  }
  return std::nullopt;
}

void Headers::AddChecked(std::string_view name, std::string_view value) {
  if (entries_.empty()) {
    entries_.reserve(16);
    text_.reserve(640);
  }
  const auto offset = [](size_t number) { return static_cast<uint32_t>(number); };
  entries_.push_back(
      {offset(text_.size()), offset(name.size()), offset(text_.size() + name.size()), offset(value.size())});
  text_.append(name).append(value);
}

void Headers::Add(std::string_view name, std::string_view value) {
  const std::string copy(value);  // It may be a view of these very headers.
  AddChecked(std::string(name), "");
  SetValue(size() - 1, copy);
}

void Headers::Set(std::string_view name, std::string_view value) {
  Remove(name);
  Add(name, value);
}

void Headers::SetValue(size_t index, std::string_view value) {
  Entry& entry = entries_[index];
  entry.value = static_cast<uint32_t>(text_.size());
  entry.value_size = static_cast<uint32_t>(value.size());
  text_.append(value);
  std::replace_if(
      text_.begin() + entry.value, text_.end(), [](char c) { return c == '\r' || c == '\n' || c == '\0'; },
      ' ');
}

void Headers::Remove(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return EqualsIgnoringCase({text_.data() + entry.name, entry.name_size}, name);
  });
}

std::string_view RequestHead::path() const { return Cut(target, '?').first; }
std::string_view RequestHead::query() const { return Cut(target, '?').second; }

bool AllowsBody(bool head_request, int status) {
  return !head_request && status >= 200 && status != 204 && status != 304;
}

bool IsConnectionField(std::string_view name) {
  static constexpr std::string_view kNames[] = {"host",           "connection",        "content-length",
                                                "keep-alive",     "transfer-encoding", "upgrade",
                                                "http2-settings", "proxy-connection",  "proxy-authorization"};
  return std::ranges::any_of(kNames, [&](std::string_view known) { return EqualsIgnoringCase(name, known); });
}

bool IsToken(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return IsAlphanumeric(c) || std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  });
}

bool ListsToken(std::string_view list, std::string_view token) {
  while (!list.empty()) {
    const auto [first, rest] = Cut(list, ',');
    if (EqualsIgnoringCase(Trim(first), token)) return true;
    list = rest;
  }
  return false;
}

void RemoveListed(std::string_view list, Headers& fields) {
  for (int count = 0; !list.empty() && count < 16; ++count) {
    const auto [name, rest] = Cut(list, ',');
    if (!EqualsIgnoringCase(Trim(name), "te")) fields.Remove(Trim(name));
    list = rest;
  }
}

std::optional<std::string> QueryParameter(std::string_view query, std::string_view name) {
  for (const std::string_view parameter : Split(query, '&')) {
    const auto [key, value] = Cut(parameter, '=');
    if (PercentDecode(key) != name) continue;
    std::string spaced(value);
    std::ranges::replace(spaced, '+', ' ');
    return PercentDecode(spaced);
  }
  return std::nullopt;
}

std::string_view ReasonPhrase(int status) {
  static constexpr std::pair<int, std::string_view> kPhrases[] = {{200, "OK"},
                                                                  {100, "Continue"},
                                                                  {101, "Switching Protocols"},
                                                                  {201, "Created"},
                                                                  {202, "Accepted"},
                                                                  {204, "No Content"},
                                                                  {206, "Partial Content"},
                                                                  {301, "Moved Permanently"},
                                                                  {302, "Found"},
                                                                  {303, "See Other"},
                                                                  {304, "Not Modified"},
                                                                  {307, "Temporary Redirect"},
                                                                  {308, "Permanent Redirect"},
                                                                  {400, "Bad Request"},
                                                                  {401, "Unauthorized"},
                                                                  {403, "Forbidden"},
                                                                  {404, "Not Found"},
                                                                  {405, "Method Not Allowed"},
                                                                  {409, "Conflict"},
                                                                  {413, "Content Too Large"},
                                                                  {421, "Misdirected Request"},
                                                                  {422, "Unprocessable Content"},
                                                                  {429, "Too Many Requests"},
                                                                  {431, "Request Header Fields Too Large"},
                                                                  {500, "Internal Server Error"},
                                                                  {501, "Not Implemented"},
                                                                  {502, "Bad Gateway"},
                                                                  {503, "Service Unavailable"},
                                                                  {504, "Gateway Timeout"},
                                                                  {507, "Insufficient Storage"}};
  for (const auto& [code, phrase] : kPhrases) {
    if (code == status) return phrase;
  }
  return "";
}

}  // namespace nimbus::http
