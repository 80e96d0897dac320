#include "egress-proxy/origin/upstream.h"

#include "common/base/text.h"

namespace nimbus::egress {

http::RequestHead ForUpstream(http::RequestHead head, const HostName& host, uint16_t port,
                              const UpstreamProxy& upstream) {
  const std::string port_text = port == 80 ? "" : fmt::format(":{}", port);
  head.target =
      fmt::format("http://{}{}{}", host.Bracketed(), port_text, head.target == "*" ? "" : head.target);
  // With it, that proxy would answer a TRACE itself, and quote the password.
  head.headers.Remove("Max-Forwards");
  const std::string_view token = upstream.basic_token.Reveal();
  if (!token.empty()) head.headers.Set("Proxy-Authorization", fmt::format("Basic {}", token));
  return head;
}

Error UpstreamRefusal(int status) {
  if (status == 407)
    return {"the upstream proxy wants a password, and --upstream-proxy has none that it takes",
            Error::kUnavailable};
  return {fmt::format("the upstream proxy answered {}", status), Error::kUnavailable};
}

ConnectRequest::ConnectRequest(Stream& stream, const HostName& host, uint16_t port,
                               const UpstreamProxy& upstream, std::function<void(const Result<>&)> on_done)
    : stream_(stream), on_done_(std::move(on_done)) {
  stream_.set_listener(this);
  stream_.Write(fmt::format("CONNECT {0}:{1} HTTP/1.1\r\nHost: {0}:{1}\r\n", host.Bracketed(), port));
  const std::string_view token = upstream.basic_token.Reveal();
  if (!token.empty()) stream_.Write(fmt::format("Proxy-Authorization: Basic {}\r\n", token));
  stream_.Write("\r\n");
}

void ConnectRequest::OnData(std::string_view data) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  const size_t end = head_.append(data).find(kEnd);
  if (end == std::string::npos && head_.size() <= http::kMaxHeadBytes) return;
  const auto [version, rest] = Cut(head_, ' ');
  const std::optional<int> status = ParseInteger<int>(rest.substr(0, 3));
  if (end == std::string::npos || !version.starts_with("HTTP/1.") || !status)
    return Finish(Fail(Error::kUnavailable, "the upstream proxy does not speak HTTP"));
  if (*status / 100 != 2) return Finish(Failure(UpstreamRefusal(*status)));
  // An origin that speaks first may have done so already.
  if (end + kEnd.size() < head_.size()) stream_.Unread(std::string_view(head_).substr(end + kEnd.size()));
  Finish({});
}

void ConnectRequest::Finish(const Result<>& outcome) {
  if (on_done_) std::exchange(on_done_, nullptr)(outcome);
}

}  // namespace nimbus::egress
