#pragma once

#include <optional>
#include <string>

#include "controlplane/core/recorder.h"
#include "controlplane/providers/disk_space.h"

namespace nimbus {

// Whether there is room on the data folder's disk, and for audit records. While there is none for those, the
// recorder takes only small logs, and the others wait in their proxies.
class Room {
 public:
  struct Options {
    std::string data_dir;
    std::optional<uint64_t> disk_reserve;
    bool disk_holds_database = false;
    std::optional<uint64_t> audit_total;  // In bytes, for all sandboxes.
  };

  Room(Store& store, Recorder& recorder, Options options)
      : store_(store), recorder_(recorder), options_(std::move(options)) {}

  Result<DiskSpace> Disk() const { return ReadDiskSpace(options_.data_dir, options_.disk_reserve); }
  // A sentence for the operator while the disk is short.
  std::optional<std::string> Shortage() const;

  // To be called every second, from one thread. While room is lacking, that is its failure.
  Result<> Look();

 private:
  Store& store_;
  Recorder& recorder_;
  const Options options_;
  Deadline next_sum_{{}};
  bool over_total_ = false;
};

}  // namespace nimbus
