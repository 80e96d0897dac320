#include "controlplane/providers/janitor.h"

#include <map>
#include <thread>

#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/provider_spec.h"
#include "controlplane/providers/providers.h"

namespace nimbus {
namespace {

constexpr Duration kLongestPause = std::chrono::seconds(1);

}  // namespace

Result<Janitor> Janitor::Start(const std::string& provider_spec) {
  Janitor janitor;
  TRY_ASSIGN(const ProviderSpec spec, ProviderSpec::Parse(provider_spec));
  if (spec.kind == "local") return janitor;
  TRY_ASSIGN(Pipe pipe, MakePipe());
  TRY_ASSIGN(const pid_t pid, Spawn({Installed("bin/nimbus"), "janitor", "--provider", provider_spec},
                                    {pipe.read.get(), -1, -1}));
  std::thread(Wait, pid).detach();
  janitor.orders_ = std::move(pipe.write);
  return janitor;
}

void Janitor::Tell(char sign, const std::string& id) const {
  if (orders_) std::ignore = WriteAll(orders_.get(), fmt::format("{}{}\n", sign, id));
}

Result<> Janitor::Run(const std::string& provider_spec) {
  setsid();  // Out of reach of the terminal's signals.
  TRY_ASSIGN(const std::string orders, ReadAll(STDIN_FILENO, 1 << 20));
  std::map<std::string, bool> settled;
  for (const std::string_view order : Split(orders, '\n')) {
    if (order.empty()) continue;
    const std::string id(order.substr(1));
    if (order.starts_with('-')) {
      settled.erase(id);
    } else {
      settled[id] = order.starts_with('=');
    }
  }
  if (settled.empty()) return {};
  TRY_ASSIGN(const std::unique_ptr<Provider> provider, MakeProvider({.spec = provider_spec}));
  // A request that was under way can make something for as long as any engine is given to answer one.
  const Deadline deadline(ProviderSpec().call_timeout());
  for (Duration pause{100}; true; pause = std::min(2 * pause, kLongestPause)) {
    const bool last = deadline.passed();
    std::erase_if(settled, [&](const auto& entry) { return provider->Destroy(entry.first) && entry.second; });
    if (last || settled.empty()) return {};
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace nimbus
