// The operator's network flags, which egress-proxy, `nimbus run` and `nimbus serve` share.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/address.h"

namespace nimbus {

struct NetworkFlags {
  std::string hosts_file;
  std::vector<std::string> origin_cas;
  std::vector<std::string> allow_private;
  std::vector<std::string> assume_public;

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
  }
};

// The flags with their files read and their ranges parsed.
struct NetworkSettings {
  std::unordered_map<std::string, std::vector<IpAddress>> hosts;  // By name in normal form.
  std::string origin_ca_pem;
  std::vector<Cidr> allow_private;
  std::vector<Cidr> assume_public;
};

Result<NetworkSettings> LoadNetworkSettings(const NetworkFlags& flags);

}  // namespace nimbus
