#include "proto/namespace/namespace.h"

#include <gtest/gtest.h>

#include "common/base/json.h"
#include "common/io/files.h"
#include "common/testing/random_inputs.h"
#include "proto/reader/document.h"
#include "proto/reader/units.h"

namespace nimbus {
namespace {

Result<Namespace> Parse(std::string_view text, Syntax syntax = Syntax::kYaml) {
  return ParseDocument(text, syntax).and_then(ParseNamespace);
}

std::string Normal(std::string_view text, Syntax syntax) {
  const Result<Namespace> spec = Parse(text, syntax);
  return spec ? DumpJson(ToJson(*spec)) : spec.error().message;
}

std::string EveryKey() { return *ReadFile("proto/testdata/every-key.yaml", kMaxDocumentBytes); }

TEST(Namespace, EveryKeyIsRead) {
  const Namespace spec = Parse(EveryKey()).value();
  EXPECT_EQ(spec.workload.services[0].name, "zdb");
  EXPECT_EQ(spec.workload.services[1].stop_grace_period, std::chrono::seconds(90));
  EXPECT_EQ(spec.workload.health_check->port, 1000);
  EXPECT_EQ(spec.resources.millicores, 1500);
  EXPECT_EQ(spec.resources.memory_bytes, 1536 << 20);
  EXPECT_EQ(spec.resources.disk_bytes, 512'000'000);
  EXPECT_EQ(spec.policy.read_budget_bytes_per_minute, 1 << 20);
  EXPECT_EQ(spec.credentials.at("API_TOKEN").prefix, "sk-");
  EXPECT_FALSE(spec.policy.reads);
}

TEST(Namespace, WhateverLoadsHasANormalFormThatLoadsTheSame) {
  RandomInputs random(5);
  for (int i = 0; i < 300; ++i) {
    const Result<Namespace> spec = Parse(i == 0 ? EveryKey() : random.Damaged(EveryKey()));
    const std::string normal = spec ? DumpJson(ToJson(*spec)) : "";
    ASSERT_TRUE(!spec || Normal(normal, Syntax::kJson) == normal) << normal;
  }
}

TEST(Namespace, AFileAsPeopleSaveItReadsLikeACleanOne) {
  const std::string clean =
      Normal(R"({"name": "a", "allowedHosts": ["a.example"], "resources": {"cpu": "0.5"},
      "envVars": {"V": "1.10", "B": "true"}, "services": {"s": {"command": ["sleep", "9"], "port": 80}}})",
             Syntax::kJson);
  EXPECT_EQ(
      Normal(
          "\xef\xbb\xbf{\"name\": \"a\",\r\n\"allowedHosts\": [\" A.Example. \"], \"resources\": {\"cpu\": "
          "0.5},"
          R"("envVars": {"V": 1.10, "B": true}, "services": {"s": {"command": ["sleep", 9], "port": "80"}}})",
          Syntax::kJson),
      clean);
  EXPECT_EQ(Normal("\xef\xbb\xbf---\r\nname: a\r\nallowedHosts:\r\n- A.example\r\nresources: {cpu: "
                   "500m}\r\negress:\r\n"
                   "envVars: {V: 1.10, B: true}\r\nservices:\r\n  s: {command: [sleep, 9], port: 80}\r\n",
                   Syntax::kYaml),
            clean);
}

TEST(Namespace, AnErrorGivesThePathAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"image: x", R"(image: unknown key; the nearest known key is "imageRepository")"},
      {"egress: {denyHosts: []}", R"(egress.denyHosts: unknown key; the nearest known key is "deniedHosts")"},
      {"egress:\n  reads: true\n  reads: false", "egress.reads: this key is repeated (line 4)"},
      {"allowedHosts: [a.com, 'https://b.com/v1']",
       R"(allowedHosts[1]: "https://b.com/v1" is a URL; write the host alone: "b.com")"},
      {"allowedHosts: [*.a.com]", "a value that begins with * needs quotes"},
      {"allowedHosts: a.com", "allowedHosts: expected a list"},
      {"egress: {reads: }", "egress.reads: it has no value"},
      {"egress: {rules: [{hosts: [a.com], methods: [POST], paths: }]}",
       "egress.rules[0].paths: it has no value"},
      {"egress: {rules: [{hosts: [a.com], methods: [POST], paths: ['/a/*']}]}", "takes no wildcard"},
      {"egress: {grants: [{type: git-pull, hosts: [a.com]}]}", "is not one of: git-fetch"},
      {"egress: {grants: [{type: git-push, hosts: [a.com]}]}", "repos: a value is required"},
      {"egress: {grants: [{type: git-push, hosts: [a.com], repos: [a/b], refs: [main]}]}",
       "is not a full ref"},
      {"egress: {grants: [{type: git-fetch, hosts: [a.com], repos: ['https://a.com/a/b']}]}",
       "without its host"},
      {"egress: {grants: [{type: git-fetch, hosts: [a.com], repos: }]}", "repos: it has no value"},
      {"egress: {rules: [{hosts: [a.com], methods: [POST], mcp: }]}", "mcp: it has no value"},
      {"egress: {rules: [{hosts: [a.com], mcp: {tools: ['get_*']}}]}", "there are no wildcards"},
      {"egress: {ask: {wait: 2h}}", "at most 1h"},
      {"credentials: {KEY: {type: aws, hosts: [a.com], query: [key]}}", "takes only hosts"},
      {"resources: {memory: 512}", R"(resources.memory: "512" is 512 B, and the least is 16Mi)"},
      {"resources: {memory: 1GB}", "is not a quantity"},
      {"lifetime: {ttl: 90}", "is not a duration with a unit"},
      {"services: {a: {command: npm start}}", "services.a.command: write it as a list"},
      {"services: {a: {command: [x], after: [b]}, b: {command: [x], after: [a]}}", "in a circle"},
      {"services: {a: {command: [x], port: 49983}}", "Nimbus itself uses port 49983"},
      {"healthCheck: {http: {portName: web}}", R"(there is no service "web")"},
      {"egress: {leakBudget: }", "egress.leakBudget: it has no value"},
      {"egress: {links: [a.test/start]}", "egress.links[0]: \"a.test/start\" is not a whole URL"},
      {"egress: {rules: [{hosts: [a.test], methods: [POST], routes: [/**/a]}]}", "is not a route"},
      {"egress: {rules: [{hosts: [a.test], methods: [POST], routes: [/v*]}]}", "is not a route"},
      {"egress: {rules: [{hosts: [a.test], methods: [POST], routes: []}]}", "name at least one route"},
      {"egress: {rules: [{hosts: [a.test], methods: [POST], routes: [/a], paths: [/b]}]}", "and not both"},
      {"credentials: {T: {}}", "credentials.T.hosts: a value is required"},
      {"---\n{allowedHosts: [a.test]},", "belongs to no list or mapping (line 3)"},
      {"envVars: &a {A: *a}", "nested more than 32 deep"},
      {"---\nname: b", "2 YAML documents"}};
  for (const auto& [text, message] : cases) {
    const std::string found = Normal(std::string("name: a\n") + text, Syntax::kYaml);
    EXPECT_NE(found.find(message), std::string::npos) << found;
  }
  EXPECT_EQ(Normal("{}", Syntax::kJson), "name: a value is required");
  EXPECT_TRUE(ParsePolicy(Json::object()));
}

TEST(Document, AliasesCannotExpandWithoutLimit) {
  std::string text = "a0: &a0 " + std::string(10000, 'x') + "\n";
  for (int i = 1; i < 20; ++i) text += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_NE(Normal(text, Syntax::kYaml).find("expand too far"), std::string::npos);
}

TEST(Units, FormattingRoundTrips) {
  RandomInputs random(6);
  for (int i = 0; i < 1000; ++i) {
    const uint64_t value = random.Below(100000) << random.Below(21);
    ASSERT_EQ(ParseQuantity(FormatQuantity(value)).value(), value);
    ASSERT_EQ(ParseDuration(FormatDuration(Duration(value))).value().count(), value);
  }
  for (const char* bad : {"", "-1", "1.2.3", "1m", "Gi", "99999999Pi", "1e3"})
    EXPECT_FALSE(ParseQuantity(bad)) << bad;
}

}  // namespace
}  // namespace nimbus
