#include "cli/checkout.h"

#include <filesystem>

#include "cli/client/files.h"
#include "common/base/text.h"

namespace nimbus {
namespace {

namespace fs = std::filesystem;

constexpr Duration kGitTimeout = std::chrono::minutes(30);

Result<std::string> Git(const std::string& folder, CommandLine arguments) {
  arguments.insert(arguments.begin(), {"git", "--no-optional-locks", "-C", folder, "-c",
                                       "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"});
  return RunProgram(arguments, kGitTimeout);
}

Result<> Checked(const std::error_code& error, std::string_view what) {
  if (!error) return {};
  return Failure(SystemError(what, error.value()));
}

Remote WorkspaceOf(const DaemonClient& daemon, const char* method, const std::string& user) {
  const std::string query = user.empty() ? "" : "?username=" + PercentEncode(user);
  return {daemon.http(), daemon.Head(method, "/workspace" + query), [](uint64_t, std::optional<uint64_t>) {}};
}

// git would run what the settings of a nested repository name, and could wait for ever on a FIFO.
Result<> RemoveAllButFiles(const std::string& folder) {
  std::vector<fs::path> unwanted;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    const fs::file_status status = it->symlink_status(error);
    if (fs::is_directory(status))
      fs::permissions(it->path(), fs::perms::owner_all, fs::perm_options::add, error);
    if (ToLower(it->path().filename().string()) != ".git" && !fs::is_other(status)) continue;
    unwanted.push_back(it->path());
    it.disable_recursion_pending();
  }
  TRY(Checked(error, "cannot read what came back"));
  for (const fs::path& path : unwanted) TRY(RemoveTree(path));
  return {};
}

}  // namespace

Result<std::unique_ptr<Checkout>> Checkout::Copy(const std::string& folder) {
  std::error_code error;
  const std::string source = fs::canonical(folder, error);
  if (error || !fs::is_directory(source, error))
    return Fail(Error::kInvalid, "{} is not a folder", Quoted(folder));
  std::string scratch = fs::temp_directory_path(error) / "nimbus-workspace-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return FailErrno("cannot make {}", scratch);
  auto checkout = std::make_unique<Checkout>(scratch);
  const std::string copy = scratch + "/before";
  TRY(MakeDirectories(copy, 0755));
  TRY(checkout->StartOwnRepository(source));
  TRY(checkout->CopyFiles(source, copy));
  TRY(checkout->OwnGit(copy, {"add", "--all", "--force"}));
  TRY_ASSIGN(const std::string tree, checkout->OwnGit(copy, {"write-tree"}));
  checkout->tree_before_ = Trim(tree);
  if (!Exists(source + "/.git")) return checkout;

  TRY(Git(scratch, {"clone", "--quiet", "--no-local", "--no-checkout", "--template=", source, "history"}));
  fs::rename(scratch + "/history/.git", copy + "/.git", error);
  TRY(Checked(error, "cannot copy the history"));
  TRY(Git(copy, {"config", "--remove-section", "remote.origin"}));
  TRY(Git(copy, {"reset", "--quiet"}));
  return checkout;
}

Checkout::~Checkout() { std::ignore = RemoveTree(scratch_); }

Result<std::string> Checkout::OwnGit(const std::string& folder, const CommandLine& arguments) const {
  CommandLine all = {"--git-dir", scratch_ + "/own", "--work-tree", folder};
  all.insert(all.end(), arguments.begin(), arguments.end());
  return Git(folder, std::move(all));
}

Result<> Checkout::StartOwnRepository(const std::string& source) const {
  TRY(Git(scratch_, {"init", "--quiet", "--bare", "--template=", "own"}));
  TRY(MakeDirectories(scratch_ + "/own/info", 0700));
  TRY(WriteFile(scratch_ + "/own/info/exclude", ReadFile(source + "/.git/info/exclude", 1 << 20).value_or(""),
                0600));
  // This overrides every .gitattributes, so files are taken byte for byte.
  return WriteFile(scratch_ + "/own/info/attributes",
                   "* -text -filter -ident !eol !diff !working-tree-encoding\n", 0600);
}

Result<> Checkout::CopyFiles(const std::string& from, const std::string& to) const {
  const CommandLine listing = {"ls-files", "-z", "--cached", "--others", "--exclude-standard"};
  // A failure inside a repository must not end in copying what that one ignores.
  bool in_repository = false;
  for (fs::path above = from; above.has_relative_path(); above = above.parent_path())
    in_repository |= Exists(above / ".git");
  TRY_ASSIGN(const std::string names, in_repository ? Git(from, listing) : OwnGit(from, listing));
  for (const std::string_view name : Split(names, '\0')) {
    if (name.empty()) continue;
    const fs::path source = fs::path(from) / name;
    const fs::path target = fs::path(to) / name;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(source, error);
    // git lists a submodule as one entry.
    if (fs::is_directory(status) && Exists(source / ".git")) TRY(CopyFiles(source, target));
    if ((!fs::is_regular_file(status) && !fs::is_symlink(status)) ||
        fs::exists(fs::symlink_status(target, error)))
      continue;
    // The index may list files below a folder that has become a link, and a copy must not write through that.
    if (fs::weakly_canonical(source.parent_path(), error) != source.parent_path().lexically_normal())
      continue;
    TRY(MakeDirectories(target.parent_path(), 0755));
    fs::copy(source, target, fs::copy_options::copy_symlinks, error);
    TRY(Checked(error, "cannot copy " + Printable(source.string())));
  }
  return {};
}

Result<> Checkout::Upload(const DaemonClient& daemon, const std::string& user) const {
  // Packing changes the working directory.
  const fs::path here = fs::current_path();
  Result<> uploaded = UploadFolder(scratch_ + "/before", WorkspaceOf(daemon, "PUT", user));
  fs::current_path(here);
  return uploaded;
}

Result<> Checkout::WritePatch(const DaemonClient& daemon, const std::string& path) const {
  const std::string output = fs::absolute(path);
  const std::string after = scratch_ + "/after";
  TRY(MakeDirectories(after, 0700));
  const fs::path here = fs::current_path();
  const Result<> downloaded = DownloadFolder(WorkspaceOf(daemon, "GET", "root"), after);
  fs::current_path(here);
  TRY(downloaded);
  TRY(RemoveAllButFiles(after));
  TRY(OwnGit(after, {"add", "--all"}));
  TRY(OwnGit(after,
             {"diff-index", "--cached", "--binary", "--no-renames", "--output", output, tree_before_}));
  return {};
}

}  // namespace nimbus
