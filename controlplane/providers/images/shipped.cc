#include "controlplane/providers/images/shipped.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/images/source.h"
#include "controlplane/providers/process.h"

namespace nimbus {
namespace {

// No public registry answers for this name, so nobody else can supply these images.
constexpr std::string_view kNoRegistry = "localhost/nimbus/";
constexpr size_t kTagDigits = 12;

std::string FileOf(const std::string& name) { return Installed("share/nimbus/archives/" + name); }

}  // namespace

Result<PinnedImage> FindShippedImage(std::string_view name, const std::string& registry) {
  std::string stem(name);
  std::ranges::replace(stem, ':', '-');
  const Result<std::string> config = ReadFile(FileOf(stem + ".json"), kMaxImageConfigBytes);
  if (!config) return Fail(Error::kInvalid, "{}; `images/build {}` builds it", config.error().message, name);
  TRY_ASSIGN(daemon::ImageDefaults defaults, ParseImageConfig(*config));
  const std::string id = EncodeHex(Sha256(*config));
  const std::string prefix = registry.empty() ? std::string(kNoRegistry) : registry + "/";
  return PinnedImage{"sha256:" + id, prefix + stem + ":" + id.substr(0, kTagDigits), std::move(defaults)};
}

std::optional<std::string> FindArchive(const std::string& location) {
  if (!location.starts_with(kNoRegistry)) return std::nullopt;
  const std::string stem(Cut(std::string_view(location).substr(kNoRegistry.size()), ':').first);
  const std::string path = FileOf(stem + ".tar");
  return IsName(stem) && Exists(path) ? std::optional(path) : std::nullopt;
}

}  // namespace nimbus
