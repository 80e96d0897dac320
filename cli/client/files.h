// Moves files and folders between this machine and a sandbox. Calls block.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/client/transfer.h"

namespace nimbus {

// A request that takes or gives the bytes.
struct Remote {
  http::Client client;
  http::RequestHead head;
  std::function<void(uint64_t more, std::optional<uint64_t> total)> on_bytes;
};

// "-" is stdin or stdout. A download replaces `path` only once it is whole.
Result<> UploadFile(const std::string& path, Remote remote);
Result<> DownloadFile(const Remote& remote, const std::string& path, mode_t mode);

// As tar.zst. What comes is untrusted, and can neither write outside `path` nor remove a folder there.
Result<> UploadFolder(const std::string& path, const Remote& remote);
Result<> DownloadFolder(const Remote& remote, const std::string& path,
                        const std::function<void(std::string_view name)>& on_entry = {});

}  // namespace nimbus
