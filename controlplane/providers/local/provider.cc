#include "controlplane/providers/local/provider.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/disk_space.h"
#include "controlplane/providers/local/images.h"
#include "controlplane/providers/local/layout.h"
#include "controlplane/providers/local/runtime_spec.h"
#include "controlplane/providers/local/scope.h"

namespace nimbus::local {
namespace {

namespace fs = std::filesystem;

constexpr Duration kStartTimeout = std::chrono::seconds(60);
constexpr Duration kDestroyTimeout = std::chrono::minutes(5);
constexpr size_t kMaxFlagFileBytes = 16 << 20;

// No two sandboxes of a machine share a user id, and so none of the kernel's per-user limits.
struct IdLease {
  Fd lock;
  uint32_t slot = 0;
};

Result<IdLease> LeaseIds() {
  TRY_ASSIGN(Fd file, OpenFile("/run/nimbus/ids.lock", O_RDWR | O_CREAT));
  const uint32_t start = std::random_device()() % kSlots;
  for (uint32_t i = 0; i < kSlots; ++i) {
    const uint32_t slot = (start + i) % kSlots;
    struct flock byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
    if (fcntl(file.get(), F_OFD_SETLK, &byte) == 0) return IdLease{std::move(file), slot};
  }
  return Fail(Error::kExhausted, "cannot run more than {} sandboxes on one machine", kSlots);
}

bool HasLoopDevices() { return Exists("/dev/loop-control"); }

// Fails if the keeper is gone.
Result<Fd> OpenControl(const SandboxFolder& folder) {
  return OpenFile(folder.control(), O_WRONLY | O_NONBLOCK);
}

bool Order(const Fd& control, KeeperOrder order) { return write(control.get(), &order, 1) == 1; }

std::string FolderName(const ProviderOptions& options, const ProviderSpec& spec) {
  if (options.ends_with_process) return "runs";
  return spec.name == spec.kind ? "sandboxes" : "sandboxes-" + spec.name;
}

class LocalProvider final : public Provider {
 public:
  LocalProvider(const ProviderOptions& options, const ProviderSpec& spec, Pipe lifeline)
      : name_(spec.name),
        runtime_(spec.runtime.empty() ? "runc" : spec.runtime),
        owner_(options.ends_with_process ? "" : options.owner),
        network_(options.network),
        disk_reserve_(options.disk_reserve),
        allocate_disks_(options.allocate_disks),
        bin_(Installed("bin")),
        share_(Installed("share/nimbus")),
        sandboxes_(fs::absolute(options.data_dir) / FolderName(options, spec)),
        images_({share_ + "/images", fs::absolute(options.data_dir) / "images", options.image_dirs}),
        lifeline_(std::move(lifeline)) {}

  std::string name() const override { return name_; }

  Result<std::string> Diagnose() override {
    const Result<std::string> version = RunProgram({runtime_, "--version"}, std::chrono::seconds(10));
    if (!version) return Fail(Error::kUnavailable, "{}; install {}", version.error().message, runtime_);
    if (const Result<PinnedImage> base = Pin(kBaseImage, {}); !base) return Failure(base.error());
    return std::string(Cut(*version, '\n').first);
  }

  std::vector<std::string> Unenforced(const Resources& resources) const override {
    if (resources.disk_bytes || disk_reserve_ == 0U || HasLoopDevices()) return {};
    return {fmt::format("the provider {} has no loop devices, so a sandbox can fill the data folder's disk",
                        name())};
  }

  Result<PinnedImage> PinImage(const ImageReference& image, const Progress& progress) override {
    TRY_ASSIGN(PinnedImage pinned, FetchImage(images_, image, progress));
    for (const std::string_view part : Split(pinned.defaults.user, ':')) {
      if (ParseInteger<uint64_t>(part).value_or(0) < kIdsInSandbox) continue;
      return Fail(Error::kInvalid,
                  "its USER is {}, and a sandbox on {} has only the ids below {}; build it with a lower one",
                  Quoted(pinned.defaults.user), name_, kIdsInSandbox);
    }
    return pinned;
  }

  Result<Placement> Create(const SandboxPlan& plan) override {
    const SandboxFolder folder = Folder(plan.id);
    TRY(MakeDirectories(sandboxes_, 0700));
    if (mkdir(folder.path.c_str(), 0700) != 0 || mkfifo(folder.control().c_str(), 0600) != 0) {
      return FailErrno("cannot make {}", folder.path);
    }
    if (!owner_.empty()) TRY(WriteFile(folder.owner(), owner_, 0600));
    TRY_ASSIGN(Pipe status, MakePipe());
    TRY(StartKeeper(folder, plan, std::move(status.write)));
    if (!Await(status.read.get(), POLLIN, kStartTimeout)) {
      return Fail(Error::kTimeout, "the container did not start within a minute");
    }
    TRY_ASSIGN(const std::string outcome, ReadAll(status.read.get(), 1 << 20));
    if (outcome.empty())
      return Fail(Error::kInternal, "nimbus-keeper did not start: {}", folder.PrintableLog());
    if (outcome != kKeeperReady) return Fail(Error::kInternal, "{}", outcome);
    TRY_ASSIGN(ProxyIdentity identity, LoadProxyIdentity(folder.proxy_state()));
    return Placement{UnixPath{folder.daemon_socket()}, UnixPath{folder.proxy_socket()}, std::move(identity)};
  }

  Result<std::optional<Termination>> Inspect(const std::string& id) override {
    const SandboxFolder folder = Folder(id);
    if (const Result<std::string> ending = ReadFile(folder.ending(), 65536)) {
      const auto [reason, message] = Cut(*ending, '\n');
      return Termination{std::string(reason), std::string(message)};
    }
    if (Fd(open(folder.control().c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC))) return std::nullopt;
    if (errno != ENXIO && errno != ENOENT) return FailErrno("cannot open {}", folder.control());
    return Termination{termination::kLost, "its nimbus-keeper process was ended, or the machine restarted"};
  }

  void StopWorkload(const std::string& id, Duration grace) override {
    const SandboxFolder folder = Folder(id);
    const Result<Fd> control = OpenControl(folder);
    if (!control || !Order(*control, KeeperOrder::kStopWorkload)) return;
    const auto deadline = std::chrono::steady_clock::now() + grace;
    Duration pause{1};
    while (!Exists(folder.ending()) && std::chrono::steady_clock::now() < deadline &&
           !Await(control->get(), 0, pause)) {
      pause = std::min(pause + Duration(1), Duration(50));
    }
  }

  Result<std::string> SalvageAudit(const std::string& id, uint64_t offset) override {
    // The folder is the proxy's, and we are root.
    TRY_ASSIGN(const Fd spool,
               OpenFile(Folder(id).proxy_state() + "/audit.jsonl", O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    if (lseek(spool.get(), static_cast<off_t>(offset), SEEK_SET) < 0)
      return FailErrno("cannot read the audit spool");
    TRY_ASSIGN(std::string lines, ReadAll(spool.get(), kMaxSalvagedBytes));
    lines.erase(lines.rfind('\n') + 1);
    return lines;
  }

  Result<> Destroy(const std::string& id) override {
    const SandboxFolder folder = Folder(id);
    const Result<Fd> control = OpenControl(folder);
    // The FIFO reports an error once its reader has exited.
    if (control && Order(*control, KeeperOrder::kDestroy) && !Await(control->get(), 0, kDestroyTimeout)) {
      return Fail(Error::kTimeout, "cannot remove sandbox {}: its processes do not end", id);
    }
    return Exists(folder.path) ? folder.Remove() : Result<>();
  }

  Result<std::vector<std::string>> List() override {
    std::vector<std::string> ids;
    if (!Exists(sandboxes_)) return ids;
    TRY_ASSIGN(const std::vector<std::string> names, ListNames(sandboxes_));
    for (const std::string& id : names) {
      const SandboxFolder folder = Folder(id);
      std::error_code gone;
      if (fs::last_write_time(folder.path, gone) >= fs::file_time_type::clock::now() - kStartTimeout || gone)
        continue;
      // A folder that was left half made is anybody's to remove.
      if (!Exists(folder.owner()) || ReadFile(folder.owner(), 4096).value_or("") == owner_) ids.push_back(id);
    }
    return ids;
  }

  Result<> CheckInstallation() const {
    for (const std::string& part :
         {bin_ + "/nimbus-keeper", bin_ + "/egress-proxy", share_ + "/runtime/sandboxd"}) {
      if (!Exists(part)) return Fail(Error::kInternal, "cannot find {}; run scripts/build", part);
    }
    return {};
  }

 private:
  SandboxFolder Folder(const std::string& id) const { return {sandboxes_ + "/" + id}; }

  Result<> StartKeeper(const SandboxFolder& folder, const SandboxPlan& plan, Fd status) const {
    TRY_ASSIGN(const Fd control, OpenFile(folder.control(), O_RDWR));
    TRY_ASSIGN(const Fd log, OpenFile(folder.log(), O_WRONLY | O_CREAT | O_APPEND));
    TRY_ASSIGN(const IdLease ids, LeaseIds());
    const uint32_t first_id = kFirstSandboxId + ids.slot * kLowIds;
    TRY(WriteFile(folder.path + "/config.json", RuntimeSpec(plan, first_id), 0600));
    TRY(WriteFile(folder.runtime(), runtime_, 0600));

    TRY_ASSIGN(const DiskSpace space, ReadDiskSpace(folder.path, HasLoopDevices() ? disk_reserve_ : 0));
    const std::optional<uint64_t> disk = plan.resources.disk_bytes;

    CommandLine command = ScopeLauncher(plan.id);
    command.insert(command.end(),
                   {bin_ + "/nimbus-keeper", folder.path, plan.image.location, share_ + "/runtime",
                    std::to_string(first_id), std::to_string(disk.value_or(0)), std::to_string(space.reserve),
                    disk && allocate_disks_ ? "allocated" : "sparse"});
    command.insert(command.end(),
                   {bin_ + "/egress-proxy", "serve", "--state-dir", folder.proxy_state(), "--sandbox",
                    plan.id, "--control-key", EncodeHex(plan.control_public_key), "--run-as",
                    std::to_string(kFirstProxyId + ids.slot), "--cpu-limit", ProxyCpuLimit(plan)});
    TRY(AddNetworkFlags(folder, command));
    // Our variables may hold secrets, and the proxy faces the workload.
    TRY_ASSIGN(const pid_t keeper, Spawn(command,
                                         {-1, log.get(), log.get(), status.get(), control.get(),
                                          ids.lock.get(), lifeline_.read.get()},
                                         Inherit::kPathOnly));
    Wait(keeper);  // It detaches at once.
    return {};
  }

  // Files are copied, so that a proxy can restart whatever has become of them.
  Result<> AddNetworkFlags(const SandboxFolder& folder, CommandLine& command) const {
    const auto add_file = [&](const char* flag, const std::string& path) -> Result<> {
      const std::string copy = fmt::format("{}/flag-{}", folder.path, command.size());
      TRY_ASSIGN(const std::string content, ReadFile(path, kMaxFlagFileBytes));
      command.insert(command.end(), {flag, copy});
      return WriteFile(copy, content, 0600);
    };
    if (!network_.hosts_file.empty()) TRY(add_file("--hosts-file", network_.hosts_file));
    for (const std::string& path : network_.origin_cas) TRY(add_file("--origin-ca", path));
    TRY_ASSIGN(const Secret upstream, network_.UpstreamUrl());
    if (!upstream.Reveal().empty()) {
      const std::string copy = folder.path + "/upstream-proxy";
      TRY(WriteFile(copy, upstream.Reveal(), 0600));
      command.push_back("--upstream-proxy=file:" + copy);
    }
    for (std::string& argument : network_.PlainArguments()) command.push_back(std::move(argument));
    return {};
  }

  std::string name_;
  std::string runtime_;
  std::string owner_;
  NetworkFlags network_;
  std::optional<uint64_t> disk_reserve_;
  bool allocate_disks_;
  std::string bin_;
  std::string share_;
  std::string sandboxes_;
  ImageFolders images_;
  Pipe lifeline_;
};

}  // namespace

Result<std::unique_ptr<Provider>> MakeProvider(const ProviderOptions& options, const ProviderSpec& spec) {
  if (geteuid() != 0) {
    return Fail(Error::kDenied,
                "cannot use the local provider without root: it makes mounts and cgroups; use sudo");
  }
  for (const std::string& folder : {fs::path(kMountPoint).parent_path().string(), kMountPoint}) {
    TRY(MakeDirectories(folder, 0755));
    if (chmod(folder.c_str(), 0755) != 0) return FailErrno("cannot open up {}", folder);
  }
  TRY(MakeDirectories(options.data_dir, 0700));
  Pipe lifeline;
  if (options.ends_with_process) {
    TRY_ASSIGN(lifeline, MakePipe());
  }
  auto provider = std::make_unique<LocalProvider>(options, spec, std::move(lifeline));
  TRY(provider->CheckInstallation());
  return provider;
}

}  // namespace nimbus::local
