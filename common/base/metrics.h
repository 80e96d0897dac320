#pragma once

#include <string>
#include <string_view>

namespace prometheus {
class Collectable;
}  // namespace prometheus

namespace nimbus {

inline constexpr std::string_view kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

// The Prometheus text format.
std::string RenderMetrics(const prometheus::Collectable& registry);

}  // namespace nimbus
