#include "proto/proxy/network_flags.h"

#include <sstream>

#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus {
namespace {

constexpr size_t kMaxFileBytes = 16 << 20;

Result<> ReadHostsLine(std::string_view line, NetworkSettings& settings) {
  std::istringstream words{std::string(Cut(line, '#').first)};
  std::string word;
  if (!(words >> word)) return {};
  const auto address = IpAddress::Parse(Cut(word, '%').first);
  if (!address)
    return Fail(Error::kInvalid, "{} is not an address; a line is an address and its names", Quoted(word));
  while (words >> word) {
    TRY_ASSIGN(const HostName name, HostName::Parse(word));
    settings.hosts[name.text()].push_back(*address);
  }
  return {};
}

Result<> ReadRanges(std::string_view flag, const std::vector<std::string>& texts, std::vector<Cidr>& ranges) {
  for (const std::string& text : texts) {
    TRY_ASSIGN(const Cidr range, Within(flag, Cidr::Parse(text)));
    ranges.push_back(range);
  }
  return {};
}

// A sandbox's kernel must send a connection to such an address out, where the proxy catches it.
Result<Cidr> ReadSyntheticRange(std::string_view text) {
  constexpr unsigned kFewestHostBits = 12;
  TRY_ASSIGN(const Cidr range, Cidr::Parse(text));
  if (!range.is_v4() || range.host_bits() < kFewestHostBits)
    return Fail(Error::kInvalid, "{} is not an IPv4 range of /20 or wider", Quoted(text));
  for (const char* local : {"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255"}) {
    const Cidr unusable = *Cidr::Parse(local);
    if (unusable.Contains(IpAddress::FromV4(range.first_v4())) ||
        range.Contains(IpAddress::FromV4(unusable.first_v4())))
      return Fail(Error::kInvalid, "{} overlaps {}, which clients cannot connect to", Quoted(text), local);
  }
  return range;
}

// As in NO_PROXY, there may be commas, and ".corp.example" stands for that name and all below it.
Result<HostSet> ReadBypassed(const std::vector<std::string>& lists) {
  HostSet hosts;
  const std::string all = Join(lists, ",");
  for (const std::string_view entry : Split(all, ',')) {
    const std::string_view text = Trim(entry);
    if (text.empty()) continue;
    const bool domain = text.starts_with('.');
    TRY_ASSIGN(HostPattern pattern, HostPattern::Parse(text.substr(domain ? 1 : 0)));
    hosts.Add(pattern);
    pattern.wildcard = true;
    if (domain) hosts.Add(std::move(pattern));
  }
  return hosts;
}

// No error quotes the URL, which may hold a password.
Result<UpstreamProxy> ReadUpstream(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  const auto bad = [] {
    return Fail(Error::kInvalid, "write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
  };
  if (!EqualsIgnoringCase(url.substr(0, kScheme.size()), kScheme)) return bad();
  url.remove_prefix(kScheme.size());
  if (url.ends_with('/')) url.remove_suffix(1);
  const size_t at = url.rfind('@');
  const std::optional<HostAndPort> parts = SplitHostPort(url.substr(at + 1));
  const Result<HostName> host = HostName::Parse(parts ? parts->host : "");
  if (!parts || !host || parts->port == 0) return bad();
  UpstreamProxy upstream{*host, parts->port.value_or(80)};
  if (at == std::string_view::npos) return upstream;
  const auto [user, password] = Cut(url.substr(0, at), ':');
  upstream.basic_token = Secret(EncodeBase64(PercentDecode(user) + ":" + PercentDecode(password)));
  return upstream;
}

}  // namespace

Result<Secret> NetworkFlags::UpstreamUrl() const {
  constexpr std::string_view kFile = "file:";
  if (!upstream_proxy.starts_with(kFile)) return Secret(upstream_proxy);
  TRY_ASSIGN(const std::string text,
             Within("--upstream-proxy", ReadFile(upstream_proxy.substr(kFile.size()), 8192)));
  return Secret(Trim(WithoutBom(text)));
}

std::vector<std::string> NetworkFlags::PlainArguments() const {
  std::vector<std::string> arguments;
  for (const std::string& range : allow_private) arguments.push_back("--allow-private=" + range);
  for (const std::string& range : assume_public) arguments.push_back("--assume-public=" + range);
  for (const std::string& range : assume_private) arguments.push_back("--assume-private=" + range);
  if (!synthetic_range.empty()) arguments.push_back("--synthetic-range=" + synthetic_range);
  for (const std::string& host : no_proxy) arguments.push_back("--no-proxy=" + host);
  return arguments;
}

Result<NetworkSettings> LoadNetworkSettings(const NetworkFlags& flags) {
  NetworkSettings settings;
  if (!flags.hosts_file.empty()) {
    TRY_ASSIGN(const std::string text, ReadFile(flags.hosts_file, kMaxFileBytes));
    size_t number = 0;
    for (const std::string_view line : Split(WithoutBom(text), '\n')) {
      TRY(Within(fmt::format("cannot load {}: line {}", flags.hosts_file, ++number),
                 ReadHostsLine(line, settings)));
    }
  }
  for (const std::string& path : flags.origin_cas) {
    TRY_ASSIGN(const std::string pem, ReadFile(path, kMaxFileBytes));
    const size_t start = pem.find("-----BEGIN CERTIFICATE-----");
    if (start == std::string::npos)
      return Fail(Error::kInvalid, "cannot load {}: it holds no PEM certificate", path);
    settings.origin_ca_pem += pem.substr(start) + "\n";
  }
  TRY(ReadRanges("--allow-private", flags.allow_private, settings.allow_private));
  TRY(ReadRanges("--assume-public", flags.assume_public, settings.assume_public));
  TRY(ReadRanges("--assume-private", flags.assume_private, settings.assume_private));
  const std::string synthetic =
      flags.synthetic_range.empty() ? kDefaultSyntheticRange : flags.synthetic_range;
  TRY_ASSIGN(settings.synthetic_range, Within("--synthetic-range", ReadSyntheticRange(synthetic)));
  if (flags.upstream_proxy.empty()) return settings;
  TRY_ASSIGN(const Secret url, flags.UpstreamUrl());
  TRY_ASSIGN(UpstreamProxy upstream, Within("--upstream-proxy", ReadUpstream(url.Reveal())));
  TRY_ASSIGN(upstream.bypassed, Within("--no-proxy", ReadBypassed(flags.no_proxy)));
  settings.upstream = std::move(upstream);
  return settings;
}

}  // namespace nimbus
