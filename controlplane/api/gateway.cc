#include "controlplane/api/gateway.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus {
namespace {

using Step = decltype(Admission::step);

// The E2B SDKs know an ended sandbox by this status and these words.
Step ForwardTo(Plane& plane, const std::string& id, http::RequestHead head, bool inert) {
  const Result<SandboxRecord> record = plane.store.GetSandbox(id);
  if (!record && record.error().kind != Error::kNotFound) return ErrorReply(record.error());
  if (!record) return ErrorReply(502, record.error().message);
  if (record->ending()) {
    return ErrorReply(
        502, fmt::format("sandbox {} was not found: it has ended ({})", id, record->termination.reason));
  }
  if (!record->serving()) return ErrorReply(503, fmt::format("sandbox {} is still starting", id));
  return Forward{record->placement->daemon, std::move(head), inert, plane.activity.Use(*record)};
}

Step AdmitToDaemon(Plane& plane, const std::string& id, http::RequestHead head) {
  const std::string_view token = head.headers.Get(daemon::kTokenHeader).value_or("");
  if (!EqualsInConstantTime(token, plane.keys.AccessToken(id))) {
    return ErrorReply(401, fmt::format("{} must hold this sandbox's access token", daemon::kTokenHeader));
  }
  // The workload may have taken sandboxd over, so an API key that a client sends along must stop here.
  if (!EqualsIgnoringCase(Cut(head.headers.Get("Authorization").value_or(""), ' ').first, "Basic")) {
    head.headers.Remove("Authorization");
  }
  for (const std::string_view name : {daemon::kForwardHeader, {"X-API-Key"}, {"Cookie"}})
    head.headers.Remove(name);
  head.upgrade.clear();
  return ForwardTo(plane, id, std::move(head), true);
}

Step AdmitToPreview(Plane& plane, const PreviewSite& site, const PreviewHost& host, http::RequestHead head) {
  if (const Result<> fit = CheckPreviewPort(host.port); !fit) return ErrorReply(fit.error());
  const std::string for_port = plane.keys.PreviewToken(host.sandbox, host.port);
  const std::string for_all = plane.keys.TrafficToken(host.sandbox);
  const auto opens = [&](const std::string& token) {
    return EqualsInConstantTime(token, for_port) || EqualsInConstantTime(token, for_all);
  };
  const PreviewTokens tokens = TakePreviewTokens(head);
  if (std::none_of(tokens.all.begin(), tokens.all.end(), opens)) {
    return ErrorReply(401, "this preview needs its token; open the URL that `nimbus preview` prints");
  }
  if (opens(tokens.in_url) && IsNavigation(head)) return RedirectWithCookie(site, head.target, for_port);
  head.headers.Set(daemon::kForwardHeader,
                   fmt::format("{} {}", host.port, plane.keys.AccessToken(host.sandbox)));
  if (!head.headers.Get("X-Forwarded-Proto")) head.headers.Add("X-Forwarded-Proto", site.scheme);
  return ForwardTo(plane, host.sandbox, std::move(head), false);
}

}  // namespace

std::optional<Admission> AdmitToSandbox(Plane& plane, const PreviewSite& site,
                                        const http::RequestHead& head) {
  if (const std::optional<PreviewHost> host = PreviewHost::Parse(head.authority)) {
    if (host->port == kSandboxdPort) return Admission{"gateway", AdmitToDaemon(plane, host->sandbox, head)};
    return Admission{"preview", AdmitToPreview(plane, site, *host, head)};
  }
  const std::optional<std::string_view> id = head.headers.Get(api::kSandboxIdHeader);
  if (!id) return std::nullopt;
  const std::optional<std::string_view> port = head.headers.Get(api::kSandboxPortHeader);
  if (port && ParseInteger<uint16_t>(*port) != kSandboxdPort) {
    return Admission{"gateway",
                     ErrorReply(403, fmt::format("the API's host leads to port {} alone; a preview is at "
                                                 "PORT-ID.{}",
                                                 kSandboxdPort, site.domain))};
  }
  return Admission{"gateway", AdmitToDaemon(plane, std::string(*id), head)};
}

}  // namespace nimbus
