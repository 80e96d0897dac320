#include "controlplane/store/encoding.h"

#include "common/base/json.h"
#include "proto/reader/json_text.h"

namespace nimbus {

std::string EncodeRevision(const Revision& revision) {
  Json json = {{"spec", ToJson(revision.spec)}, {"warnings", revision.warnings}};
  for (const auto& [provider, image] : revision.images) {
    json["images"][provider] = {{"digest", image.digest},
                                {"location", image.location},
                                {"env", image.defaults.env},
                                {"user", image.defaults.user},
                                {"workingDir", image.defaults.working_dir}};
  }
  return DumpJson(json);
}

Result<Revision> DecodeRevision(const StoredRevision& stored) {
  TRY_ASSIGN(Json document, ParseJson(stored.document));
  TRY_ASSIGN(Namespace spec, ParseNamespace(document["spec"]));
  return ReadJson(document, [&](const Node& root) {
    Revision revision{stored.id, stored.number, std::move(spec), {}, root["warnings"].Strings(SIZE_MAX)};
    for (const auto& [provider, node] : root["images"].Entries(SIZE_MAX)) {
      PinnedImage& image = revision.images[provider] = {
          node["digest"].String(),
          node["location"].String(),
          {.user = node["user"].String(), .working_dir = node["workingDir"].String()}};
      for (const auto& [name, value] : node["env"].Entries(SIZE_MAX))
        image.defaults.env[name] = value.String();
    }
    return revision;
  });
}

std::string EncodePolicy(const Policy& policy) { return DumpJson(ToJson(policy)); }

Result<Policy> DecodePolicy(std::string_view text) { return ReadJsonText(text, ReadPolicy); }

std::string EncodePlacement(const Placement& placement) {
  return DumpJson({{"daemon", ToString(placement.daemon)},
                   {"proxy", ToString(placement.proxy)},
                   {"ca", placement.identity.ca_pem},
                   {"sealKey", EncodeHex(placement.identity.seal_key)},
                   {"auditKey", EncodeHex(placement.identity.audit_key)}});
}

Result<Placement> DecodePlacement(std::string_view text) {
  return ReadJsonText(text, [](const Node& root) {
    const auto address = [](const Node& node) {
      return node.Required().As(ParseSocketAddress).value_or(IpPort());
    };
    const auto key = [](const Node& node) { return DecodeHex(node.Required().String()).value_or(""); };
    return Placement{address(root["daemon"]),
                     address(root["proxy"]),
                     {root["ca"].Required().String(), key(root["sealKey"]), key(root["auditKey"])}};
  });
}

std::string EncodeLabels(const api::Labels& labels) { return DumpJson(labels, 0); }

std::string EncodeLabelLines(const api::Labels& labels) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : labels)
    lines.push_back(fmt::format("\n{}: {}", DumpJson(name), DumpJson(value)));
  return EncodeList(lines);
}

std::string EncodeList(const std::vector<std::string>& texts) { return DumpJson(texts); }

}  // namespace nimbus
