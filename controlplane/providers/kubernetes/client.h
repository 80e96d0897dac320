#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "controlplane/providers/engine/call.h"
#include "controlplane/providers/kubernetes/kubeconfig.h"
#include "proto/reader/reader.h"

namespace nimbus::kubernetes {

// The API server. Any thread may call it.
class Client {
 public:
  Client(Access access, Duration timeout) : access_(std::move(access)), timeout_(timeout) {}

  // The body of a good response. After a 429 it waits as told and asks again, while its time lasts.
  Result<std::string> Call(engine::Request request);

  // Visits the metadata of each item of the list at `target`, which has a query, page by page. If the list
  // expires on the way it begins again, so an item may be visited twice.
  Result<> List(const std::string& target, const std::function<void(const Node& metadata)>& visit);

  // Shows `see` the object `name` of `collection` now and at each change, and calls `enough` in between.
  // Returns when that is true or the deadline has passed. kNotFound means that the object is gone.
  Result<> Watch(const std::string& collection, const std::string& name, const Deadline& deadline,
                 const std::function<void(const Node&)>& see, const std::function<bool()>& enough);

  std::string url() const { return fmt::format("https://{}:{}", access_.host, access_.port); }

 private:
  struct Login {
    http::Client http;
    Secret token;
    Deadline renewal{{}};
  };

  Result<Login> CurrentLogin(const IpPort& address, bool renew);
  Result<http::Response> Send(engine::Request request, bool renew);

  const Access access_;
  const Duration timeout_;
  std::mutex mutex_;
  Login login_;
};

}  // namespace nimbus::kubernetes
