#include "cli/checkout.h"

#include <pwd.h>

#include <filesystem>

#include "cli/client/files.h"
#include "common/base/text.h"

namespace nimbus {
namespace {

namespace fs = std::filesystem;

constexpr Duration kGitTimeout = std::chrono::minutes(30);

Result<std::string> Git(const std::string& folder, const CommandLine& arguments) {
  // Inside a git hook, these would turn every command on the caller's own repository.
  CommandLine command = {"env"};
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR",
                           "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG",
                           "GIT_PREFIX", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_QUARANTINE_PATH"})
    command.push_back(fmt::format("--unset={}", name));
  // Under sudo, what git ignores is still for the caller's own settings to say.
  const std::optional<uid_t> caller = ParseInteger<uid_t>(Variable("SUDO_UID"));
  if (const passwd* account = caller ? getpwuid(*caller) : nullptr)
    command.push_back(fmt::format("HOME={}", account->pw_dir));
  command.insert(command.end(), {"git", "--no-optional-locks", "-C", folder, "-c", "core.fsmonitor=false",
                                 "-c", "core.hooksPath=/dev/null"});
  command.insert(command.end(), arguments.begin(), arguments.end());
  return RunProgram(command, kGitTimeout);
}

// A folder that the repository around it ignores is one of its own. Where git fails it is not, so that
// nothing is copied that should be left out.
bool IsInRepository(const fs::path& folder) {
  if (Exists(folder / ".git")) return true;
  for (fs::path above = folder.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    if (Exists(above / ".git")) return !Git(above, {"check-ignore", "--quiet", folder});
  }
  return false;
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
  const bool in_repository = IsInRepository(source);
  TRY(checkout->StartOwnRepository(source, in_repository));
  TRY(checkout->CopyFiles(source, scratch + "/before/" + checkout->prefix_, in_repository));
  checkout->AddAll("before", "--force");
  TRY_ASSIGN(const std::string tree, checkout->OwnGit(scratch + "/before", {"write-tree"}));
  checkout->tree_before_ = Trim(tree);
  if (Exists(source + "/.git")) TRY(checkout->CopyHistory(source));
  return checkout;
}

Result<> Checkout::CopyHistory(const std::string& source) const {
  const std::string copy = scratch_ + "/before";
  TRY(Git(scratch_, {"clone", "--quiet", "--no-local", "--no-checkout", "--template=", "--origin=origin",
                     source, "history"}));
  std::error_code error;
  fs::rename(scratch_ + "/history/.git", copy + "/.git", error);
  TRY(Checked(error, "cannot copy the history"));
  TRY(Git(copy, {"config", "--remove-section", "remote.origin"}));
  TRY(Git(copy, {"reset", "--quiet"}));
  return {};
}

// Gives what git says of the files that it will not take, such as a folder named git~1.
std::string Checkout::AddAll(const std::string& side, const char* how) const {
  const Result<std::string> added = OwnGit(scratch_ + "/" + side, {"add", "--all", "--ignore-errors", how});
  return added ? "" : added.error().message;
}

Checkout::~Checkout() { std::ignore = RemoveTree(scratch_); }

Result<std::string> Checkout::OwnGit(const std::string& folder, const CommandLine& arguments) const {
  CommandLine all = {"--git-dir", scratch_ + "/own", "--work-tree", folder};
  all.insert(all.end(), arguments.begin(), arguments.end());
  return Git(folder, all);
}

Result<> Checkout::StartOwnRepository(const std::string& source, bool in_repository) {
  constexpr size_t kMaxIgnoreBytes = 1 << 20;
  TRY(Git(scratch_, {"init", "--quiet", "--bare", "--template=", "own"}));
  TRY(MakeDirectories(scratch_ + "/own/info", 0700));
  if (in_repository) {
    TRY_ASSIGN(const std::string lines,
               Git(source, {"rev-parse", "--git-path", "info/exclude", "--show-prefix"}));
    const auto [excludes, prefix] = Cut(lines, '\n');
    prefix_ = Cut(prefix, '\n').first;
    TRY(WriteFile(scratch_ + "/own/info/exclude",
                  ReadFile(fs::path(source) / excludes, kMaxIgnoreBytes).value_or(""), 0600));
  }
  for (const char* side : {"/before/", "/after/"}) {
    TRY(MakeDirectories(scratch_ + side + prefix_, 0755));
    std::string above;
    for (const char c : prefix_) {
      if (c != '/') continue;
      above += "../";
      const std::string rules = ReadFile(source + "/" + above + ".gitignore", kMaxIgnoreBytes).value_or("");
      TRY(WriteFile(scratch_ + side + prefix_ + above + ".gitignore", rules, 0600));
    }
  }
  // This overrides every .gitattributes, so files are taken byte for byte.
  return WriteFile(scratch_ + "/own/info/attributes",
                   "* -text -filter -ident !eol !diff !working-tree-encoding\n", 0600);
}

Result<> Checkout::CopyFiles(const std::string& from, const std::string& to, bool in_repository) const {
  const CommandLine listing = {"ls-files", "-z", "--cached", "--others", "--exclude-standard"};
  TRY_ASSIGN(const std::string names, in_repository ? Git(from, listing) : OwnGit(from, listing));
  for (const std::string_view name : Split(names, '\0')) {
    if (name.empty()) continue;
    const fs::path source = fs::path(from) / name;
    const fs::path target = fs::path(to) / name;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(source, error);
    // git lists a submodule as one entry.
    if (fs::is_directory(status) && Exists(source / ".git")) TRY(CopyFiles(source, target, true));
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
  Result<> uploaded = UploadFolder(scratch_ + "/before/" + prefix_, WorkspaceOf(daemon, "PUT", user));
  fs::current_path(here);
  return uploaded;
}

Result<std::string> Checkout::WritePatch(const DaemonClient& daemon, const std::string& path) const {
  const std::string output = fs::absolute(path);
  const std::string after = scratch_ + "/after";
  const fs::path here = fs::current_path();
  const Result<> downloaded = DownloadFolder(WorkspaceOf(daemon, "GET", "root"), after + "/" + prefix_);
  fs::current_path(here);
  TRY(downloaded);
  TRY(RemoveAllButFiles(after));
  std::string warning = AddAll("after", "--no-force");
  TRY(OwnGit(after,
             {"diff-index", "--cached", "--binary", "--no-renames", "--output", output, tree_before_}));
  return warning;
}

}  // namespace nimbus
