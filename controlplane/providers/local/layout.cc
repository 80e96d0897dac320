#include "controlplane/providers/local/layout.h"

#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus::local {

std::string SandboxFolder::PrintableLog() const {
  return Printable(Trim(ReadFile(log(), 65536).value_or("")));
}

CommandLine SandboxFolder::Runc(const CommandLine& arguments) const {
  CommandLine command = {ReadFile(runtime(), 4096).value_or("runc"), "--root", path + "/runc"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(id());
  return command;
}

Result<> SandboxFolder::Remove() const {
  if (Exists(path + "/runc/" + id())) TRY(RunProgram(Runc({"delete", "--force"}), std::chrono::seconds(30)));
  return RemoveTree(path);
}

}  // namespace nimbus::local
