#pragma once

#include <memory>
#include <string>

#include "common/base/clock.h"
#include "common/base/result.h"

namespace nimbus {

struct Plane;

// The control plane's Prometheus figures. Safe on any thread.
class PlaneMetrics {
 public:
  PlaneMetrics();
  ~PlaneMetrics();

  void ObserveRequest(const std::string& route, int status, Duration taken);

  // Blocks. While the database is away, the figures that come from it are left out.
  std::string Render(Plane& plane);

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace nimbus
