// The image's users, from /etc/passwd and /etc/group. NSS would load the image's libraries into sandboxd.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace nimbus::sandboxd {

struct User {
  std::string name = "root";
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/";
};

// Both files are the workload's to write. Lines that make no sense are passed over.
class Accounts {
 public:
  Accounts(std::string_view passwd, std::string_view group);

  // Reads the files as they are now. A missing one is empty.
  static Accounts Load();

  // NAME, UID, NAME:GROUP or UID:GID. Root and numbers need no entry.
  Result<User> Find(std::string_view spec) const;

  // The number, if there is no name.
  std::string UserName(uid_t uid) const;
  std::string GroupName(gid_t gid) const;

 private:
  struct Group {
    std::string name;
    gid_t gid;
    std::string members;
  };

  std::vector<User> users_;
  std::vector<Group> groups_;
};

// While it lives, the kernel checks this process's file operations as those of `user`.
class ActingAs {
 public:
  explicit ActingAs(const User& user);
  ActingAs(const ActingAs&) = delete;
  ~ActingAs();
};

}  // namespace nimbus::sandboxd
