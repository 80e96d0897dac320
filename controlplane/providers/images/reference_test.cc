#include "controlplane/providers/images/reference.h"

#include <gtest/gtest.h>

namespace nimbus {
namespace {

using Kind = ImageReference::Kind;

TEST(ImageReference, SplitsNameFromVersion) {
  const std::tuple<std::string_view, Kind, std::string_view, std::string_view> cases[] = {
      {"sandbox-base", Kind::kBase, "sandbox-base", ""},
      {"sandbox-base:node", Kind::kBase, "sandbox-base", ":node"},
      {"team/sandbox-base", Kind::kRegistry, "team/sandbox-base", ""},
      {"sandbox-base:x/../../etc", Kind::kRegistry, "sandbox-base:x/../../etc", ""},
      {"r.test:5000/app", Kind::kRegistry, "r.test:5000/app", ""},
      {"r.test:5000/app:1", Kind::kRegistry, "r.test:5000/app", ":1"},
      {"r.test/app:1@sha256:ab", Kind::kRegistry, "r.test/app", "@sha256:ab"},
      {"oci:/images/my app:1", Kind::kLayout, "/images/my app", ":1"}};
  for (const auto& [text, kind, name, version] : cases) {
    const ImageReference parsed = ImageReference::Parse(text).value();
    EXPECT_EQ(parsed.kind, kind) << text;
    EXPECT_EQ(parsed.name, name);
    EXPECT_EQ(parsed.version, version);
  }
}

TEST(ImageReference, RefusesOptionsPathsAndTransports) {
  for (const char* text : {"", "--help", "/etc", "../x", "docker://app", "a b", "oci:", "app\n"}) {
    EXPECT_FALSE(ImageReference::Parse(text)) << text;
  }
}

TEST(ImageReference, OnlyALoopbackRegistryMayGoWithoutTls) {
  for (const char* text : {"localhost/app", "localhost:5000/app", "127.0.0.2:5000/a/b:1"}) {
    EXPECT_TRUE(ImageReference::Parse(text)->IsOnLoopback()) << text;
  }
  for (const char* text :
       {"localhost", "localhost:5000", "localhost.test/app", "127.0.0.1.test/app", "r.test/localhost"}) {
    EXPECT_FALSE(ImageReference::Parse(text)->IsOnLoopback()) << text;
  }
}

}  // namespace
}  // namespace nimbus
