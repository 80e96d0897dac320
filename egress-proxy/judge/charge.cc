#include "egress-proxy/judge/charge.h"

#include <algorithm>
#include <array>
#include <bit>

#include "common/base/text.h"
#include "proto/policy/url.h"

namespace nimbus::egress {
namespace {

// The method (2 bits), gzip (1), a stock Accept or none (3), whether the URL is known (1), and whether a
// field follows (1).
constexpr uint64_t kReadBits = 8;
// Its kind (3), whether its value is known (1), and whether another follows (1).
constexpr uint64_t kFieldBits = 5;

constexpr std::string_view kUserAgent = "Mozilla/5.0 (compatible; Nimbus)";

constexpr std::array<std::string_view, 7> kStockAccepts = {
    "*/*",
    "application/json",
    "text/html",
    "text/css,*/*;q=0.1",
    "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "text/html,application/xhtml+xml,application/xml;q=0.9,image/jxl,image/avif,image/webp,image/apng,"
    "*/*;q=0.8,application/signed-exchange;v=b3;q=0.7",
    "image/jxl,image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8"};

// In the order in which they are sent.
constexpr std::pair<FieldKind, std::string_view> kKeptHeaders[] = {
    {FieldKind::kAccept, "Accept"},
    {FieldKind::kRange, "Range"},
    {FieldKind::kIfRange, "If-Range"},
    {FieldKind::kIfNoneMatch, "If-None-Match"},
    {FieldKind::kIfModifiedSince, "If-Modified-Since"}};

bool TakesGzip(std::string_view codings) {
  return std::ranges::any_of(Split(codings, ','), [](std::string_view choice) {
    const auto [coding, weight] = Cut(choice, ';');
    const bool refused = !weight.empty() && weight.find_first_of("123456789") == std::string_view::npos;
    return EqualsIgnoringCase(Trim(coding), "gzip") && !refused;
  });
}

// The client's headers that hold no real secret.
http::Headers WithoutSwapped(const http::Headers& headers, const Outline& outline) {
  http::Headers plain;
  for (size_t i = 0; i < headers.size(); ++i) {
    if (std::ranges::count(outline.fields, i, &Outline::Field::index) == 0)
      plain.AddChecked(headers[i].name, headers[i].value);
  }
  return plain;
}

void KeepCookies(const http::Headers& asked, http::Headers& sent, Description& read) {
  std::vector<std::string> cookies;
  for (const auto [name, value] : asked) {
    if (!EqualsIgnoringCase(name, "cookie")) continue;
    for (const std::string_view piece : Split(value, ';')) {
      if (!Trim(piece).empty()) cookies.emplace_back(Trim(piece));
    }
  }
  for (const std::string& cookie : cookies) read.fields.push_back({FieldKind::kCookie, cookie});
  if (!cookies.empty()) sent.Add("Cookie", Join(cookies, "; "));
}

// One of the known texts is its number. Any other is its bytes, and a zero byte to end them.
uint64_t TextBits(bool is_known, size_t size, const KnownTexts& known) {
  return is_known ? std::bit_width(known.size() - 1) : 8 * (size + 1);
}

}  // namespace

Reduced Reduce(const http::RequestHead& head, const Destination& destination, const Outline& outline,
               bool with_cookies) {
  const auto& [host, port, tls, contradiction] = destination;
  Description read{host.text(),
                   UrlOf(tls, host, port, outline.target.empty() ? head.target : outline.target)};
  http::RequestHead sent{.method = head.method, .target = head.target, .authority = host.Bracketed()};
  if (port != (tls ? 443 : 80)) sent.authority.append(":").append(std::to_string(port));

  const http::Headers asked = WithoutSwapped(head.headers, outline);
  sent.headers.Add("User-Agent", kUserAgent);
  sent.headers.Add("Accept-Encoding",
                   TakesGzip(asked.Get("accept-encoding").value_or("")) ? "gzip" : "identity");
  for (const auto& [kind, name] : kKeptHeaders) {
    const std::optional<std::string_view> value = asked.Get(name);
    if (!value) continue;
    sent.headers.Add(name, *value);
    const bool stock = kind == FieldKind::kAccept && std::ranges::count(kStockAccepts, *value) > 0;
    if (!stock) read.fields.push_back({kind, std::string(*value)});
  }
  if (with_cookies) KeepCookies(asked, sent.headers, read);
  for (const Outline::Field& field : outline.fields) {
    const auto [name, value] = head.headers[field.index];
    if (!with_cookies && EqualsIgnoringCase(name, "cookie")) continue;
    sent.headers.Add(name, value);
    read.fields.push_back({FieldKind::kCredential, fmt::format("{}:{}", name, field.value)});
  }
  return {std::move(sent), std::move(read)};
}

uint64_t Charge(const Description& read, const KnownTexts& known) {
  uint64_t bits = kReadBits + TextBits(known.Has(read.url), read.url.size(), known);
  for (const auto& [kind, value] : read.fields)
    bits += kFieldBits + TextBits(known.Has(KnownAs(read.host, kind, value)), value.size(), known);
  return bits;
}

uint64_t ChargeForKnownUrl(const KnownTexts& known) {
  return kReadBits + TextBits(known.size() > 0, 0, known);
}

void Remember(const Description& read, KnownTexts& known) {
  known.Add(read.url);
  for (const auto& [kind, value] : read.fields) known.Add(KnownAs(read.host, kind, value));
}

// A host has no slash, so this is never a URL.
std::string KnownAs(std::string_view host, FieldKind kind, std::string_view value) {
  return fmt::format("{} {} {}", kind == FieldKind::kAccept ? "" : host, static_cast<int>(kind), value);
}

}  // namespace nimbus::egress
