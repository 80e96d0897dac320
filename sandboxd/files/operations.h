// Short operations on files. Paths are absolute, and the caller is ActingAs the user.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/io/files.h"
#include "proto/daemon/daemon_files.h"

namespace nimbus::sandboxd {

inline constexpr size_t kMaxListedEntries = 50'000;

// Uploads and restores are assembled under names that begin with this.
inline constexpr std::string_view kStagingPrefix = ".nimbus-incoming-";
std::string StagingName();

Result<daemon::FileEntry> StatPath(const std::string& path);

// In order of name, each folder before its content. It does not descend through links or into folders that
// the user cannot read.
Result<std::vector<daemon::FileEntry>> ListFolder(const std::string& path, int depth);

// Both make missing parents.
Result<> MakeFolder(const std::string& path);
// False if only MoveByCopying can do it: to another file system, or a folder that is part of the image.
Result<bool> MovePath(const std::string& source, const std::string& destination);

// May take long. The source is removed once its copy is whole and in place.
Result<> MoveByCopying(const std::string& source, const std::string& destination);

Result<> MakeParents(const std::string& path);

// Gives a folder's owner all rights to it, and returns the paths of its entries. Its owner cannot change a
// read-only folder, nor move it, and Go's module cache is made of them.
std::vector<std::string> OpenUp(const std::string& folder);

// Removes what it can, read-only folders too.
void Discard(const std::string& path);

struct OpenedFile {
  Fd fd;
  std::optional<uint64_t> size;  // Unknown for the files of /proc and /sys.
};
Result<OpenedFile> OpenRegularFile(const std::string& path);

}  // namespace nimbus::sandboxd
