// Nimbus's own images, as images/build leaves them: NAME.tar, and its configuration in NAME.json.
#pragma once

#include <optional>
#include <string>

#include "controlplane/providers/provider.h"

namespace nimbus {

inline constexpr std::string_view kSidecarImage = "egress-proxy";

// `name` may have a tag, as in sandbox-base:node. The location is tagged by content, so that an engine never
// runs a stale copy, and lies under `registry` unless that is empty.
Result<PinnedImage> FindShippedImage(std::string_view name, const std::string& registry);

// The archive that holds such a location, if this machine has it.
std::optional<std::string> FindArchive(const std::string& location);

}  // namespace nimbus
