#pragma once

#include <functional>
#include <list>
#include <memory>

#include "common/http/exchange.h"
#include "common/io/loop.h"
#include "controlplane/api/step.h"
#include "controlplane/core/workers.h"

namespace nimbus {

// Joins the loop, where requests arrive and streams flow, to the threads that may block.
class Front final : public http::Service {
 public:
  // Runs on a worker. It may read the store, and waits for nothing else.
  using Admit = std::function<Admission(const http::RequestHead&)>;
  // Also on a worker. Gives those of the passes that have been revoked.
  using Recheck = std::function<Result<std::set<Pass>>(const std::set<Pass>&)>;
  using Observe = std::function<void(const std::string& route, int status, Duration taken)>;

  Front(Loop& loop, Admit admit, Recheck recheck, Observe observe);

  std::unique_ptr<http::Receiver> OnRequest(http::RequestHead&& head, http::Responder& responder) override;
  void OnMalformed(int status, const Error& error, http::Responder& responder) override;

  // From now on, new requests get 503.
  void Refuse() { refusing_ = true; }
  bool idle() const { return admitting_.idle() && handling_.idle(); }

 private:
  class Exchange;

  void Sweep();
  void EndRevoked(const std::set<Pass>& revoked);

  Loop& loop_;
  Admit admit_;
  Recheck recheck_;
  Observe observe_;
  bool refusing_ = false;
  std::list<Exchange*> exchanges_;
  Timer sweep_{loop_, [this] { Sweep(); }};
  // Apart, so that commands and previews go on while every handler waits for a slow start.
  Workers admitting_{4, 16384};
  Workers handling_{512, 4096};
};

}  // namespace nimbus
