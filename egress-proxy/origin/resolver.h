// Looks up the real addresses of a host, once a request to it has been permitted.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "common/base/lru.h"
#include "common/io/loop.h"
#include "egress-proxy/intercept/dns_records.h"
#include "egress-proxy/limits.h"
#include "proto/policy/host.h"
#include "proto/proxy/network_flags.h"

struct ares_channeldata;

namespace nimbus::egress {

// For a proxy that shares its network namespace, and the files in /etc that go with it, with the workload.
struct SidecarOptions {
  uint32_t mark = 0;        // On the proxy's own packets.
  std::string resolv_conf;  // Read instead of /etc/resolv.conf and /etc/hosts.
};

class Resolver {
 public:
  using Addresses = Result<std::vector<IpAddress>>;

  // Destroying it cancels the callback.
  struct Lookup {
    Addresses addresses;
    Task done;
  };

  // Destroying it cancels the callback.
  struct RecordQuery {
    DnsAnswer answer;
    Task done;
  };

  Resolver(Loop& loop, decltype(NetworkSettings::hosts) hosts, SidecarOptions sidecar);
  ~Resolver();

  // `on_done` is called from the loop, when the lookup's addresses are set.
  std::shared_ptr<Lookup> Resolve(const HostName& host, std::function<void()> on_done);

  // Whether resolving the host tells a name server its name.
  bool Discloses(const HostName& host) const { return !host.address() && !hosts_.contains(host.text()); }

  // `on_done` is called from the loop, when the query's answer is set.
  std::shared_ptr<RecordQuery> Ask(const HostName& name, RecordType type, std::function<void()> on_done);

 private:
  struct Query;
  struct Question;
  struct Cached {
    std::vector<IpAddress> addresses;
    Duration expires;
  };

  Result<> StartQuery(const HostName& host, const std::shared_ptr<Lookup>& lookup);
  Result<> CountQuery();
  Result<> OpenChannel();
  void OnSocket(int fd, bool readable, bool writable);
  void Process(int readable_fd, int writable_fd);

  Loop& loop_;
  decltype(NetworkSettings::hosts) hosts_;
  SidecarOptions sidecar_;
  Lru<Cached> cache_{kCachedLookups};
  ares_channeldata* channel_ = nullptr;
  size_t queries_ = 0;
  std::map<int, std::unique_ptr<FdWatch>> watches_;
  Timer timer_;
};

}  // namespace nimbus::egress
