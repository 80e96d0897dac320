// The operator's network flags, which egress-proxy, `nimbus run` and `nimbus serve` share.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/address.h"
#include "common/base/crypto.h"
#include "proto/policy/host.h"

namespace nimbus {

inline constexpr const char* kDefaultSyntheticRange = "198.19.0.0/16";

struct NetworkFlags {
  std::string hosts_file;
  std::vector<std::string> origin_cas;
  std::vector<std::string> allow_private;
  std::vector<std::string> assume_public;
  std::vector<std::string> assume_private;
  std::string synthetic_range;
  std::string upstream_proxy;  // A URL, which may hold a password, or file:PATH.
  std::vector<std::string> no_proxy;

  // The flags that name neither a file nor a password, as a proxy takes them.
  std::vector<std::string> PlainArguments() const;

  // Empty if there is none.
  Result<Secret> UpstreamUrl() const;

  // `command` is a CLI::App. A template, to keep that slow header out of this one.
  template <typename Command>
  void AddTo(Command& command) {
    command.add_option("--hosts-file", hosts_file, "Names to resolve as in /etc/hosts, before DNS")
        ->type_name("FILE");
    const auto add_list = [&](const char* flag, auto& list, const char* type, const char* help) {
      command.add_option(flag, list, help)->type_name(type)->allow_extra_args(false);
    };
    add_list("--origin-ca", origin_cas, "FILE", "Further roots to trust for origins");
    add_list("--allow-private", allow_private, "CIDR",
             "A private range reachable only under a name in allowedHosts");
    add_list("--assume-public", assume_public, "CIDR", "A range to treat as the internet");
    add_list("--assume-private", assume_private, "CIDR", "A further range that no sandbox may reach");
    command.add_option("--synthetic-range", synthetic_range, "Where the addresses of a sandbox's DNS lie")
        ->type_name("CIDR")
        ->default_str(kDefaultSyntheticRange);
    command
        .add_option("--upstream-proxy", upstream_proxy,
                    "Reach origins through http://[USER:PASSWORD@]HOST:PORT, or the URL in file:PATH")
        ->type_name("URL");
    add_list("--no-proxy", no_proxy, "HOST", "A host to reach directly all the same");
  }
};

// A company's own HTTP proxy.
struct UpstreamProxy {
  HostName host;
  uint16_t port;
  Secret basic_token;  // Empty if it needs no password.
  HostSet bypassed;
};

// The flags with their files read and their ranges parsed.
struct NetworkSettings {
  std::unordered_map<std::string, std::vector<IpAddress>> hosts;  // By name in normal form.
  std::string origin_ca_pem;
  std::vector<Cidr> allow_private;
  std::vector<Cidr> assume_public;
  std::vector<Cidr> assume_private;
  Cidr synthetic_range;
  std::optional<UpstreamProxy> upstream;
};

Result<NetworkSettings> LoadNetworkSettings(const NetworkFlags& flags);

}  // namespace nimbus
