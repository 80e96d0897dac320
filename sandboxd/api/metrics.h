#pragma once

#include <string>

#include "proto/daemon/daemon.h"

namespace nimbus::sandboxd {

// The Prometheus text format. Commands are added together, since a label for each would grow without bound.
std::string RenderSandboxMetrics(const daemon::Stats& stats, const daemon::Status& status);

}  // namespace nimbus::sandboxd
