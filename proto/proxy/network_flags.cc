#include "proto/proxy/network_flags.h"

#include <sstream>

#include "common/base/text.h"
#include "common/io/files.h"
#include "proto/policy/host.h"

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

}  // namespace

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
  return settings;
}

}  // namespace nimbus
