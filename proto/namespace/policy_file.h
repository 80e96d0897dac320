#pragma once

#include <map>
#include <string>

#include "proto/namespace/namespace.h"

namespace nimbus {

// A policy or a whole namespace, for tools that point at its lines.
class PolicyFile {
 public:
  static Result<PolicyFile> Load(const std::string& path);

  // For an entry such as "egress.rules[0]". Zero if the file does not have it.
  int LineOf(const std::string& entry) const;
  // "app.yaml:12", or the path alone.
  std::string Where(const std::string& entry) const;

  bool is_policy_alone() const { return policy_alone_; }

  Namespace spec;

 private:
  bool policy_alone_ = false;
  std::string path_;
  std::map<std::string, int> lines_;
};

}  // namespace nimbus
