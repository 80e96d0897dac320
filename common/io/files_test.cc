#include "common/io/files.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

namespace nimbus {
namespace {

TEST(RemoveTree, RemovesATreeDeeperThanAnyPathAndFollowsNoLink) {
  std::string root = testing::TempDir() + "tree-XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  ASSERT_TRUE(MakeDirectories(root + "/kept", 0700) && WriteFile(root + "/kept/file", "x", 0600));
  ASSERT_TRUE(MakeDirectories(root + "/doomed", 0700));
  Fd level = OpenFile(root + "/doomed", O_RDONLY).value();
  for (int depth = 0; depth < 3000; ++depth) {
    ASSERT_EQ(mkdirat(level.get(), "deeper", 0700), 0);
    ASSERT_EQ(symlinkat((root + "/kept").c_str(), level.get(), "link"), 0);
    level.Reset(openat(level.get(), "deeper", O_RDONLY));
  }
  level.Reset();

  EXPECT_TRUE(RemoveTree(root + "/doomed"));
  EXPECT_TRUE(RemoveTree(root + "/doomed"));
  EXPECT_EQ(ListNames(root).value(), std::vector<std::string>{"kept"});
  EXPECT_TRUE(Exists(root + "/kept/file"));
  EXPECT_TRUE(RemoveTree(root));
}

}  // namespace
}  // namespace nimbus
