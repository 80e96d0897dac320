#pragma once

#include <optional>

#include "sandboxd/sudo/protocol.h"

namespace nimbus::sandboxd {

// Takes the usual options of sudo(8), and leaves the streams empty. Nothing if there is nothing to run, as
// with -v.
Result<std::optional<SudoRequest>> ReadSudoOptions(int argc, char** argv);

}  // namespace nimbus::sandboxd
