#include "egress-proxy/origin/origin_pool.h"

#include "common/http/http1.h"
#include "common/http/http2.h"

namespace nimbus::egress {

struct OriginPool::Entry : Connection {
  std::list<std::unique_ptr<Entry>>::iterator place;
  bool http2 = false;
  bool ready = false;
  bool used_lately = true;
  bool removed = false;
};

struct OriginPool::Group {
  Origin origin;
  std::list<std::unique_ptr<Entry>> entries;
  std::vector<Entry*> ready;  // Those that may be available, the warmest last.
  std::list<Waiter*> waiters;
  std::list<std::unique_ptr<Dialer::Dial>> dials;
  bool multiplexes = true;  // Assumed until a handshake says otherwise, so that one dial serves a burst.

  bool empty() const { return entries.empty() && waiters.empty() && dials.empty(); }
};

OriginPool::OriginPool(Loop& loop, Dialer& dialer)
    : loop_(loop), dialer_(dialer), sweep_(loop, [this] { Sweep(/*all_idle=*/false); }), tidy_(loop, [this] {
        std::erase_if(groups_, [](const auto& each) { return each.second->empty(); });
      }) {}

OriginPool::~OriginPool() = default;

OriginPool::Group& OriginPool::GroupOf(const Origin& origin) {
  key_ = {static_cast<char>(origin.port >> 8), static_cast<char>(origin.port), origin.tls, origin.trusted,
          static_cast<char>(origin.speaks)};
  std::unique_ptr<Group>& slot = groups_[key_.append(origin.host.text())];
  if (!slot) {
    slot = std::make_unique<Group>(Group{origin});
    slot->multiplexes = origin.speaks == (origin.tls ? Origin::Speaks::kHttp : Origin::Speaks::kHttp2);
    if (!sweep_.running()) sweep_.Start(kOriginIdleTime, kOriginIdleTime);
    if (groups_.size() > 2 * kMaxOriginConnections) tidy_.Schedule();
  }
  return *slot;
}

void OriginPool::Acquire(const Origin& origin, Waiter& waiter) {
  Group& group = GroupOf(origin);
  if (Hand(group, waiter)) return;
  waiter.queue_ = &group.waiters;
  waiter.place_ = group.waiters.insert(group.waiters.end(), &waiter);
  DialForWaiters(group);
}

void OriginPool::AvoidHttp2(const Origin& origin) {
  Group& group = GroupOf(origin);
  group.origin.speaks = Origin::Speaks::kHttp1;
  group.multiplexes = false;
}

void OriginPool::DropRefused() {
  for (const auto& [key, group] : groups_) {
    for (auto next = group->entries.begin(); next != group->entries.end();) {
      Entry& entry = **next++;
      if (dialer_.Check(group->origin, entry.address)) Remove(*group, entry);
    }
  }
}

bool OriginPool::Hand(Group& group, Waiter& waiter) {
  for (; !group.ready.empty(); group.ready.pop_back()) {
    Entry& entry = *group.ready.back();
    const bool unwanted = entry.http2 && group.origin.speaks == Origin::Speaks::kHttp1;
    entry.ready = !unwanted && entry.http->available();
    if (entry.ready) {
      waiter.StopWaiting();
      waiter.OnConnection(entry);
      entry.reused = entry.used_lately = true;
      return true;
    }
  }
  return false;
}

void OriginPool::Serve(Group& group) {
  while (!group.waiters.empty() && Hand(group, *group.waiters.front())) {
  }
  DialForWaiters(group);
}

void OriginPool::DialForWaiters(Group& group) {
  while (group.dials.size() < std::min(group.waiters.size(), group.multiplexes ? 1 : kMaxFlows)) {
    if (count_ >= kMaxOriginConnections) Sweep(/*all_idle=*/true);
    if (count_ >= kMaxOriginConnections) {
      Waiter& waiter = *group.waiters.back();
      waiter.StopWaiting();
      waiter.OnNoConnection(
          {Reason::kOverloaded, fmt::format("{} connections to origins are in use.", count_)});
      continue;
    }
    ++count_;
    const auto place = group.dials.emplace(group.dials.end());
    *place = dialer_.Start(group.origin, [this, &group, place](tl::expected<Dialled, Refusal> result) {
      --count_;
      loop_.Retire(std::move(*place));
      group.dials.erase(place);
      OnDialled(group, std::move(result));
    });
  }
}

void OriginPool::OnDialled(Group& group, tl::expected<Dialled, Refusal> result) {
  if (result) return Add(group, std::move(*result));
  while (group.waiters.size() > group.dials.size()) {
    Waiter& waiter = *group.waiters.front();
    waiter.StopWaiting();
    waiter.OnNoConnection(result.error());
  }
}

void OriginPool::Add(Group& group, Dialled dialled) {
  ++count_;
  Entry& entry = *group.entries.emplace_front(std::make_unique<Entry>());
  entry.place = group.entries.begin();
  entry.http2 = dialled.http2;
  entry.address = dialled.address;
  if (dialled.address) entry.address_text = dialled.address->ToString();
  entry.forwards = dialled.forwards;
  const auto offer = [this, &group, &entry] {
    if (entry.removed) return;
    if (!std::exchange(entry.ready, true)) group.ready.push_back(&entry);
    Serve(group);
  };
  http::ClientEvents events{offer, [this, &group, &entry] { Remove(group, entry); }};
  group.multiplexes = dialled.http2;
  entry.http = dialled.http2 ? http::ConnectHttp2(loop_, std::move(dialled.stream),
                                                  group.origin.tls ? "https" : "http", std::move(events))
                             : http::ConnectHttp1(loop_, std::move(dialled.stream), std::move(events));
  offer();
  entry.reused = true;  // Even if nobody wanted it yet: from here on it has been waiting.
}

void OriginPool::Remove(Group& group, Entry& entry) {
  if (std::exchange(entry.removed, true)) return;
  --count_;
  if (entry.ready) std::erase(group.ready, &entry);
  const auto place = entry.place;
  loop_.Retire(std::move(*place));
  group.entries.erase(place);
}

void OriginPool::Sweep(bool all_idle) {
  for (const auto& [key, group] : groups_) {
    for (auto next = group->entries.begin(); next != group->entries.end();) {
      Entry& entry = **next++;
      const bool idle = entry.http->idle();
      if (idle && (all_idle || !entry.used_lately)) Remove(*group, entry);
      entry.used_lately = !idle;
    }
  }
  tidy_.Schedule();
  if (groups_.empty()) sweep_.Stop();
}

}  // namespace nimbus::egress
