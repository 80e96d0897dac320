#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "controlplane/core/plane.h"
#include "controlplane/core/workers.h"

namespace nimbus {

// The loop of a replica: it refills pools, hands out checks, and ends what is due. Its own thread asks the
// store and the queue what there is to do and dispatches that, so it never waits for a provider or a sandbox.
class Monitor {
 public:
  // Sandboxes are forgotten `retention` after they ended.
  Monitor(Plane& plane, Duration retention);

  // From now on it starts nothing, and only keeps the leases of what is under way.
  void Stop();
  bool idle() const { return refilling_.idle() && ending_.idle(); }

 private:
  void Run(const std::stop_token& stop);
  Result<> Pass(WallTime now);
  Result<> TendPools(WallTime now);
  Result<> TendPool(PoolRecord pool, WallTime now);
  Result<> DispatchChecks(WallTime now);
  // Does nothing while earlier work under that name still runs.
  void Dispatch(Workers& workers, const std::string& name, std::function<Result<>()> work);

  Plane& plane_;
  Duration retention_;
  std::atomic<bool> stopped_ = false;
  WallTime next_renewal_;
  WallTime next_sweep_;
  WallTime deadlines_from_;
  size_t passes_ = 0;
  std::atomic<int> refills_ = 0;
  IdSet running_;
  Workers refilling_{kMaxRefills, kMaxRefills};
  Workers ending_{256, 65536};
  Workers checking_{256, 65536};
  std::jthread thread_;
};

}  // namespace nimbus
