#pragma once

#include <string>
#include <string_view>

#include "common/base/result.h"

namespace nimbus {

// A namespace's imageRepository.
struct ImageReference {
  enum class Kind { kBase, kLayout, kRegistry };

  Kind kind = Kind::kBase;
  std::string name;     // "sandbox-base", a layout's path, or a repository with its registry.
  std::string version;  // ":TAG", "@DIGEST" or nothing.

  static Result<ImageReference> Parse(std::string_view text);

  // As with Docker, such a registry may speak plain HTTP.
  bool IsOnLoopback() const;
};

}  // namespace nimbus
