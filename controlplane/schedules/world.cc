#include "controlplane/schedules/world.h"

namespace nimbus::schedules {

World::World(uint64_t seed, PlantedFault planted) : scheduler(seed), planted(std::move(planted)) {
  std::unique_ptr<sql::Database> opened = sql::OpenSqlite(":memory:").value();
  database = opened.get();
  observer = Store::Open(std::move(opened)).value();
}

void World::Require(bool condition, std::string_view violation) {
  if (!condition) violations.emplace(violation);
}

FakeSandbox* World::Find(const std::string& provider, const std::string& id) {
  const auto found = providers[provider].find(id);
  return found == providers[provider].end() ? nullptr : &found->second;
}

}  // namespace nimbus::schedules
