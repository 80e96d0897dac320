#include "common/io/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

namespace nimbus {
namespace {

std::string ParentOf(const std::string& path) {
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

// Any process that shares a pipe or a terminal can make it non-blocking.
bool MayRetry(int fd, short event) {
  pollfd wanted{.fd = fd, .events = event};
  return errno == EINTR || (errno == EAGAIN && (poll(&wanted, 1, -1) > 0 || errno == EINTR));
}

Result<> FillAndRename(int fd, const std::string& from, const std::string& to, std::string_view data,
                       mode_t mode, Survives survives) {
  TRY(Within("cannot write " + to, WriteAll(fd, data)));
  const bool sync = survives == Survives::kPowerLoss;
  if (fchmod(fd, mode) != 0 || (sync && fsync(fd) != 0) || rename(from.c_str(), to.c_str()) != 0) {
    return FailErrno("cannot write {}", to);
  }
  if (!sync) return {};
  TRY_ASSIGN(const Fd folder, OpenFile(ParentOf(to), O_RDONLY | O_DIRECTORY));
  if (fsync(folder.get()) != 0) return FailErrno("cannot write {}", to);
  return {};
}

}  // namespace

Result<Fd> OpenFile(const std::string& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return FailErrno("cannot open {}", path);
  return fd;
}

Result<std::string> ReadAll(int fd, size_t limit) {
  std::string content;
  char chunk[16384];
  while (true) {
    const ssize_t count = read(fd, chunk, sizeof chunk);
    if (count == 0) return content;
    if (count < 0 && MayRetry(fd, POLLIN)) continue;
    if (count < 0) return FailErrno("read");
    content.append(chunk, count);
    if (content.size() > limit) return Fail(Error::kExhausted, "it is over the limit of {} bytes", limit);
  }
}

Result<std::string> ReadFile(const std::string& path, size_t limit) {
  TRY_ASSIGN(const Fd fd, OpenFile(path, O_RDONLY));
  return Within("cannot read " + path, ReadAll(fd.get(), limit));
}

Result<> WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count < 0 && MayRetry(fd, POLLOUT)) continue;
    if (count < 0) return FailErrno("write");
    data.remove_prefix(count);
  }
  return {};
}

Result<> WriteFile(const std::string& path, std::string_view data, mode_t mode, Survives survives) {
  std::string temporary = path + ".XXXXXX";
  const Fd fd(mkostemp(temporary.data(), O_CLOEXEC));
  if (!fd) return FailErrno("cannot write {}", path);
  Result<> written = FillAndRename(fd.get(), temporary, path, data, mode, survives);
  if (!written) unlink(temporary.c_str());
  return written;
}

Result<> MakeDirectories(const std::string& path, mode_t mode) {
  if (const std::string parent = ParentOf(path); parent != path && !Exists(parent)) {
    TRY(MakeDirectories(parent, 0755));
  }
  if (mkdir(path.c_str(), mode) == 0) return {};
  if (errno == EEXIST && Exists(path + "/")) return {};
  return FailErrno("cannot make the folder {}", path);
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace nimbus
