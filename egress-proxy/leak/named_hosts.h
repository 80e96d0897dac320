// The hosts that some policy of this sandbox has named, on any port.
//
// The workload could tell such a host things for free, and it may repeat them later as links. So it never
// teaches, even when a new policy no longer names it.
#pragma once

#include <string>

#include "proto/policy/policy.h"

namespace nimbus::egress {

class NamedHosts {
 public:
  // With `must_exist`, a file that is missing has been lost.
  NamedHosts(std::string path, bool must_exist);

  void Add(const Policy& policy);

  // True for every host once the list has been lost, or is too long.
  bool Has(const HostName& host) const { return !whole_ || hosts_.Find(host, 0); }

 private:
  Result<> Load();
  void AddAll(const HostSet& hosts);
  Result<> Save() const;

  std::string path_;
  HostSet hosts_;
  bool whole_ = true;
};

}  // namespace nimbus::egress
