#include "proto/audit/record.h"

#include <gtest/gtest.h>

#include <set>

#include "common/base/json.h"
#include "common/io/files.h"
#include "proto/audit/reason.h"

namespace nimbus::audit {
namespace {

using Words = std::set<std::string>;

Json SchemaProperties() { return Json::parse(ReadFile(NIMBUS_AUDIT_SCHEMA, 1 << 20).value())["properties"]; }

TEST(AuditSchema, HasTheMembersOfTheRecord) {
  const Json properties = SchemaProperties();
  Words published;
  for (const auto& [name, property] : properties.items()) published.insert(name);
  EXPECT_EQ(
      published,
      std::apply([](const auto&... members) { return Words{std::string(members.name())...}; }, kMembers));
}

TEST(AuditSchema, HasTheWordsOfTheRecord) {
  Json properties = SchemaProperties();
  EXPECT_EQ(properties["type"]["enum"].get<Words>(), Words(type::kAll.begin(), type::kAll.end()));
  EXPECT_EQ(properties["error"]["enum"].get<Words>(), Words(error::kAll.begin(), error::kAll.end()));
  Words reasons;
  for (size_t i = 0; i < egress::kReasonCount; ++i) reasons.emplace(NameOf(static_cast<egress::Reason>(i)));
  // The first cannot be recorded, and the others are a permitted request's `error`.
  for (const char* name : {"audit_unavailable", "malformed_response", "unmaskable_response"})
    reasons.erase(name);
  EXPECT_EQ(properties["reason"]["enum"].get<Words>(), reasons);
}

}  // namespace
}  // namespace nimbus::audit
