#include "controlplane/providers/janitor.h"

#include <set>
#include <thread>

#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/provider_spec.h"
#include "controlplane/providers/providers.h"

namespace nimbus {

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
  std::set<std::string> ids;
  for (const std::string_view order : Split(orders, '\n')) {
    if (order.starts_with('+')) ids.emplace(order.substr(1));
    if (order.starts_with('-')) ids.erase(std::string(order.substr(1)));
  }
  if (ids.empty()) return {};
  TRY_ASSIGN(const std::unique_ptr<Provider> provider, MakeProvider({.spec = provider_spec}));
  // The second pass is for what a request that was under way has made since the first.
  for (const Duration pause : {Duration(0), Duration(3000)}) {
    std::this_thread::sleep_for(pause);
    for (const std::string& id : ids) std::ignore = provider->Destroy(id);
  }
  return {};
}

}  // namespace nimbus
