// The proxy's state folder: its keys, made at first start, and the public half of each.
#pragma once

#include <string>

#include "common/io/files.h"
#include "egress-proxy/intercept/authority.h"

namespace nimbus::egress {

struct State {
  // Fails if another proxy is using `dir`, or if its keys are damaged: they are never replaced.
  static Result<State> Open(const std::string& dir, Survives survives);

  std::string PathOf(std::string_view name) const { return fmt::format("{}/{}", dir, name); }

  // From now on, a leak counter that is missing has been lost.
  Result<> NoteLeakCounter();

  std::string dir;
  Fd lock;
  Secret seed;  // Of the seal key and the audit key.
  Authority authority;
  bool has_leak_counter = false;
};

}  // namespace nimbus::egress
