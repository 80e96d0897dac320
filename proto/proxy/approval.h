// A write that waits for someone's decision, as a proxy and the API show it, and that decision.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/policy/policy.h"

namespace nimbus {

inline constexpr Duration kLongestApprovalsWait = std::chrono::minutes(5);

// All its text but the id and the time is the workload's.
struct Approval {
  std::string id;
  std::string method;
  bool tls = true;
  std::string host;
  uint16_t port = 0;
  std::string path;
  std::string query;
  std::vector<std::string> headers;  // The few that say what it does, each as "name: value".
  uint64_t body_bytes = 0;
  std::string body_start;
  std::string body_sha256;
  std::string since;     // RFC 3339.
  uint64_t waiting = 1;  // Requests that are the same in all of the above.
  std::vector<std::string> refs;
  std::vector<std::string> deleted_refs;
  std::vector<std::string> tools;
  std::optional<Policy> always;  // Its one rule or grant is the narrowest that permits the request.

  std::string Url() const;  // Without the query.
};
Json ToJson(const Approval& approval);
Approval ReadApproval(const Node& object);

enum class Verdict { kOnce, kAlways, kDeny };
std::string_view Name(Verdict verdict);

// The member `decision`.
Verdict ReadVerdict(const Node& object);

}  // namespace nimbus
