// Hosts where a stranger can receive what is written.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "proto/policy/host.h"

namespace nimbus::egress {

class OpenHosts {
 public:
  explicit OpenHosts(std::string_view suffix_list);

  // A suffix within a wildcard's reach, below which anyone can get a name.
  std::optional<std::string> SharedSuffix(const HostPattern& pattern) const;

  // A well-known host within the pattern's reach, where anyone with an account can store data.
  static std::optional<std::string> UploadHost(const HostPattern& pattern);

 private:
  std::unordered_map<std::string, std::string> suffixes_;  // One, by itself and by each name above it.
};

}  // namespace nimbus::egress
