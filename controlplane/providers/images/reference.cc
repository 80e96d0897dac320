#include "controlplane/providers/images/reference.h"

#include <algorithm>

#include "common/base/address.h"
#include "common/base/text.h"
#include "proto/namespace/namespace.h"

namespace nimbus {
namespace {

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && IsAlphanumeric(text.front()) && std::all_of(text.begin(), text.end(), [&](char c) {
    return IsAlphanumeric(c) || punctuation.find(c) != std::string_view::npos;
  });
}

}  // namespace

Result<ImageReference> ImageReference::Parse(std::string_view text) {
  if (text.starts_with("oci:")) {
    const std::string_view rest = text.substr(4);
    const std::string_view path = Cut(rest, ':').first;
    if (path.empty()) return Fail(Error::kInvalid, "write an OCI layout as oci:PATH or oci:PATH:TAG");
    return ImageReference{Kind::kLayout, std::string(path), std::string(rest.substr(path.size()))};
  }
  if (!IsMadeOf(text, "._-/:@") || text.find("//") != std::string_view::npos) {
    return Fail(Error::kInvalid, "write sandbox-base, REGISTRY/NAME:TAG or oci:PATH:TAG");
  }
  const auto [tagged, digest] = Cut(text, '@');
  const size_t last_slash = tagged.rfind('/');
  const std::string_view name =
      tagged.substr(0, tagged.find(':', last_slash == std::string_view::npos ? 0 : last_slash));
  const std::string_view version = text.substr(digest.empty() ? name.size() : tagged.size());
  const bool base = name == kBaseImage && digest.empty();
  return ImageReference{base ? Kind::kBase : Kind::kRegistry, std::string(name), std::string(version)};
}

bool ImageReference::IsOnLoopback() const {
  const auto [registry, repository] = Cut(name, '/');
  const std::optional<HostAndPort> parts = SplitHostPort(registry);
  if (kind != Kind::kRegistry || repository.empty() || !parts) return false;
  const std::optional<IpAddress> address = IpAddress::Parse(parts->host);
  return parts->host == "localhost" || (address && address->is_v4() && address->v4() >> 24 == 127);
}

}  // namespace nimbus
