#include "egress-proxy/judge/destination.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

struct Authority {
  HostName host;
  std::optional<uint16_t> port;
};

// On the wire a name is ASCII already. Mapping Unicode here would judge one name and send another as Host.
Result<Authority> ParseAuthority(std::string_view text) {
  const auto parts = SplitHostPort(text);
  const bool ascii = std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
  if (!parts || parts->port == 0 || !ascii)
    return Fail(Error::kInvalid, "{} is not a host and port", Quoted(text));
  TRY_ASSIGN(HostName host, HostName::Parse(parts->host));
  return Authority{std::move(host), parts->port};
}

// A name takes the place of a plain address that was dialled. Otherwise all must agree.
void Reconcile(Destination& destination, bool& only_an_address, HostName named) {
  if (std::exchange(only_an_address, false) && !named.address()) {
    destination.host = std::move(named);
  } else if (named != destination.host) {
    destination.contradiction = std::move(named);
  }
}

}  // namespace

Destination Locate(const Route& route) {
  Destination destination{*route.dialled, route.port, route.tls};
  bool only_an_address = route.dialled->address().has_value();
  if (route.sni) Reconcile(destination, only_an_address, *route.sni);
  return destination;
}

Result<Destination> Locate(const Route& route, const http::RequestHead& head) {
  std::optional<Destination> destination;
  bool only_an_address = false;
  if (route.dialled) {
    destination = Locate(route);
    only_an_address = route.dialled->address() && !route.sni;
  } else if (head.target_authority.empty()) {
    return Fail(Error::kInvalid, "a proxy needs the whole URL as the target, or CONNECT");
  }
  for (const std::string* text : {&head.target_authority, &head.authority}) {
    if (text->empty() && (text == &head.target_authority || head.version == http::Version::kHttp10)) continue;
    TRY_ASSIGN(Authority named, ParseAuthority(*text));
    if (destination) {
      Reconcile(*destination, only_an_address, std::move(named.host));
    } else {
      const bool tls = head.scheme == "https";
      destination = Destination{std::move(named.host), named.port.value_or(tls ? 443 : 80), tls};
    }
  }
  return std::move(*destination);
}

Result<Route> ParseConnectTarget(std::string_view target) {
  TRY_ASSIGN(Authority named, ParseAuthority(target));
  if (!named.port) return Fail(Error::kInvalid, "{} has no port", Quoted(target));
  return Route{std::move(named.host), *named.port};
}

Refusal Mismatch(const Destination& destination) {
  return {Reason::kHostMismatch,
          fmt::format("This connection is for {}, but {} was named too. Use one connection for each host.",
                      destination.host.text(), destination.contradiction->text())};
}

}  // namespace nimbus::egress
