// Keeps HTTP connections to origins, and hands them to requests.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "common/http/exchange.h"
#include "egress-proxy/origin/dialer.h"

namespace nimbus::egress {

class OriginPool {
  struct Group;

 public:
  struct Connection {
    std::unique_ptr<http::ClientConnection> http;
    std::optional<IpAddress> address;
    std::string address_text;
    bool forwards = false;  // As in Dialled.
    bool reused = false;    // It has carried a request, so the origin may be closing it just now.
  };

  // Destroying it gives up its place in the queue.
  class Waiter {
   public:
    // Must start its request at once.
    virtual void OnConnection(Connection& connection) = 0;
    virtual void OnNoConnection(const Refusal& refusal) = 0;

   protected:
    ~Waiter() { StopWaiting(); }
    void StopWaiting() {
      if (queue_ != nullptr) std::exchange(queue_, nullptr)->erase(place_);
    }

   private:
    friend class OriginPool;
    std::list<Waiter*>* queue_ = nullptr;
    std::list<Waiter*>::iterator place_;
  };

  OriginPool(Loop& loop, Dialer& dialer);
  ~OriginPool();

  // Calls the waiter once, perhaps before it returns.
  void Acquire(const Origin& origin, Waiter& waiter);

  // Closes the connections that the dialer would no longer make. No request may be left on them.
  void DropRefused();

  // The origin has said that it needs HTTP/1.1, so later requests get that until it has been left idle.
  void AvoidHttp2(const Origin& origin);

  size_t connection_count() const { return count_; }

 private:
  struct Entry;

  Group& GroupOf(const Origin& origin);
  bool Hand(Group& group, Waiter& waiter);
  void Serve(Group& group);
  void DialForWaiters(Group& group);
  void OnDialled(Group& group, tl::expected<Dialled, Refusal> result);
  void Add(Group& group, Dialled dialled);
  void Remove(Group& group, Entry& entry);
  void Sweep(bool all_idle);

  Loop& loop_;
  Dialer& dialer_;
  std::unordered_map<std::string, std::unique_ptr<Group>> groups_;
  std::string key_;
  size_t count_ = 0;  // Connections and dials.
  Timer sweep_;
  Task tidy_;
};

}  // namespace nimbus::egress
