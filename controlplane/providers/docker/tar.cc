#include "controlplane/providers/docker/tar.h"

#include "common/base/bytes.h"
#include "common/io/libarchive.h"

namespace nimbus::docker {

Result<std::string> ReadOnlyFile(int fd, uint64_t offset, size_t limit) {
  const Archive tar(archive_read_new());
  archive_read_support_format_tar(tar.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_fd(tar.get(), fd, kArchiveBlockBytes) != ARCHIVE_OK ||
      archive_read_next_header(tar.get(), &entry) < ARCHIVE_WARN) {
    return ArchiveFailure(tar.get(), "cannot read the archive");
  }
  std::string content;
  std::string space(kArchiveBlockBytes, '\0');
  while (content.size() < limit) {
    const la_ssize_t count = archive_read_data(tar.get(), space.data(), space.size());
    if (count < 0) return ArchiveFailure(tar.get(), "cannot read the archive");
    if (count == 0) break;
    std::string_view piece(space.data(), count);
    offset -= TakeFront(piece, offset).size();
    content += piece.substr(0, limit - content.size());
  }
  return content;
}

}  // namespace nimbus::docker
