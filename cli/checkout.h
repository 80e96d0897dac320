// Takes a folder into a sandbox and its changes out again, with this machine's git. The folder is only read.
#pragma once

#include <memory>
#include <string>

#include "controlplane/providers/process.h"
#include "controlplane/sandbox/daemon_client.h"

namespace nimbus {

class Checkout {
 public:
  // Makes a copy of what git does not ignore. A repository's copy has its history, and none of its settings,
  // which may hold passwords.
  static Result<std::unique_ptr<Checkout>> Copy(const std::string& folder);

  explicit Checkout(std::string scratch) : scratch_(std::move(scratch)) {}
  Checkout(const Checkout&) = delete;
  ~Checkout();

  Result<> Upload(const DaemonClient& daemon, const std::string& user) const;

  // What /workspace has now against what it was given, for `git apply`. Gives a warning, or nothing.
  Result<std::string> WritePatch(const DaemonClient& daemon, const std::string& path) const;

 private:
  // git with a repository of our own, in which no file of `folder` can name a program.
  Result<std::string> OwnGit(const std::string& folder, const CommandLine& arguments) const;
  Result<> StartOwnRepository(const std::string& source, bool in_repository);
  Result<> CopyFiles(const std::string& from, const std::string& to, bool in_repository) const;
  Result<> CopyHistory(const std::string& source) const;
  std::string AddAll(const std::string& side, const char* how) const;

  // Its folders "before" and "after" stand for the top of the repository, and `prefix_` below them for the
  // folder.
  std::string scratch_;
  std::string prefix_;
  std::string tree_before_;
};

}  // namespace nimbus
