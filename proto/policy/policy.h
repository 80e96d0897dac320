// A policy: the `allowedHosts` and `egress` keys of a namespace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/policy/host.h"
#include "proto/reader/reader.h"

namespace nimbus {

inline constexpr size_t kMaxHostsPerList = 100000;

// Further requests to permit outside allowedHosts.
struct Rule {
  HostSet hosts;
  std::vector<std::string> methods;  // Upper case; never empty.
  std::vector<std::string> paths;    // Whole-segment prefixes; empty for any.
};

// The only type is git-fetch.
struct Grant {
  HostSet hosts;
};

struct Policy {
  HostSet allowed_hosts;
  HostSet denied_hosts;
  bool reads = true;
  std::vector<Rule> rules;
  std::vector<Grant> grants;
  uint64_t max_read_request_bytes = 16 * 1024;
  std::optional<uint64_t> read_budget_bytes_per_minute;
};

// Reads the two keys from an object that may hold others.
Policy ReadPolicy(const Node& object);
HostSet ReadHosts(const Node& list);

// An object of the two keys.
Json ToJson(const Policy& policy);

// False for a path that servers read in different ways. Such a path matches no rule or grant.
bool IsPlainPath(std::string_view path);

}  // namespace nimbus
