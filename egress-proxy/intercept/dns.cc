#include "egress-proxy/intercept/dns.h"

#include <algorithm>

namespace nimbus::egress {
namespace {

constexpr uint32_t kFirstAddress = (198U << 24) | (19U << 16);
constexpr size_t kHeaderSize = 12;
constexpr uint16_t kTypeA = 1;
constexpr uint16_t kClassInternet = 1;
constexpr uint32_t kTtlSeconds = 30;

enum Code : char { kNoError = 0, kFormatError = 1, kNoSuchName = 3, kNotImplemented = 4 };

uint16_t NumberAt(std::string_view message, size_t at) {
  return static_cast<uint8_t>(message[at]) << 8 | static_cast<uint8_t>(message[at + 1]);
}

void AppendNumber(std::string& out, uint32_t number, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
}

struct Question {
  std::string name;
  bool plain = true;  // No label holds a dot or a byte beyond ASCII, which would read as another name.
  uint16_t type = 0;
  std::string_view wire;
};

// A first question has nothing before it to point at, so compression is malformed here.
std::optional<Question> ReadQuestion(std::string_view query) {
  Question question;
  size_t at = kHeaderSize;
  for (uint8_t size; at < query.size() && (size = query[at]) != 0; at += size + 1) {
    if (size > 63 || at - kHeaderSize + size + 2 > 255) return std::nullopt;
    const std::string_view label = query.substr(at + 1, size);
    question.plain &= std::ranges::none_of(label, [](char c) { return c == '.' || (c & 0x80) != 0; });
    question.name.append(label).push_back('.');
  }
  if (NumberAt(query, 4) != 1 || at + 5 > query.size()) return std::nullopt;
  question.type = NumberAt(query, at + 3) == kClassInternet ? NumberAt(query, at + 1) : 0;
  question.wire = query.substr(kHeaderSize, at + 5 - kHeaderSize);
  return question;
}

std::string Respond(std::string_view query, Code code, std::string_view question = "",
                    const std::optional<IpAddress>& address = std::nullopt) {
  std::string out(query.substr(0, 2));
  out += static_cast<char>(0x80 | (query[2] & 0x79));  // A response, with the query's opcode and RD bit.
  out += static_cast<char>(0x80 | code);               // Recursion is available.
  AppendNumber(out, question.empty() ? 0 : 1, 2);
  AppendNumber(out, address ? 1 : 0, 2);
  AppendNumber(out, 0, 4);
  out += question;
  if (address) {
    for (const uint32_t field : {0xc000U | kHeaderSize, size_t{kTypeA}, size_t{kClassInternet}})
      AppendNumber(out, field, 2);
    AppendNumber(out, kTtlSeconds, 4);
    AppendNumber(out, 4, 2);
    AppendNumber(out, address->v4(), 4);
  }
  return out;
}

}  // namespace

IpAddress SyntheticNames::Assign(const HostName& name) {
  if (const uint32_t* known = addresses_.Find(name.text())) return IpAddress::FromV4(*known);
  // An odd stride visits every address, and keeps names that collide from forming long runs.
  const size_t hash = std::hash<std::string>()(name.text());
  auto offset = static_cast<uint16_t>(hash);
  while (offset == 0 || offset == 0xffff || names_.contains(kFirstAddress + offset)) offset += hash >> 16 | 1;
  if (const uint32_t* oldest = addresses_.victim()) names_.erase(*oldest);
  names_[kFirstAddress + offset] = name.text();
  return IpAddress::FromV4(addresses_.Put(name.text(), kFirstAddress + offset));
}

std::optional<HostName> SyntheticNames::NameAt(const IpAddress& address) {
  const auto found = address.is_v4() ? names_.find(address.v4()) : names_.end();
  if (found == names_.end()) return std::nullopt;
  addresses_.Find(found->second);  // A name in use stays.
  return *HostName::Parse(found->second);
}

std::string AnswerDns(std::string_view query, SyntheticNames& names) {
  if (query.size() < kHeaderSize || (query[2] & 0x80) != 0) return "";
  if ((query[2] & 0x78) != 0) return Respond(query, kNotImplemented);
  const std::optional<Question> question = ReadQuestion(query);
  if (!question) return Respond(query, kFormatError);
  const Result<HostName> name = HostName::Parse(question->name);
  if (!question->plain || !name || name->address()) return Respond(query, kNoSuchName, question->wire);
  if (question->type != kTypeA) return Respond(query, kNoError, question->wire);
  const bool local = name->text() == "localhost" || name->text().ends_with(".localhost");
  return Respond(query, kNoError, question->wire,
                 local ? *IpAddress::Parse("127.0.0.1") : names.Assign(*name));
}

}  // namespace nimbus::egress
