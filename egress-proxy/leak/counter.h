// The bits that reads have been charged, in a mapped file, so that counting takes no system call.
//
// That survives the proxy's death. Against the machine's, the file also has a figure a little ahead of the
// count, which is on the disk before the count may pass it. After a crash of the machine, that figure counts.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/base/result.h"

namespace nimbus::egress {

class LeakCounter {
 public:
  // Makes the file, with nothing spent.
  static Result<> Create(const std::string& path);
  // Fails if it is missing or damaged.
  static Result<LeakCounter> Open(const std::string& path);

  uint64_t bits() const;

  // `ahead` is how many bits a crash of the machine may cost. On failure nothing may be sent.
  Result<> Add(uint64_t bits, uint64_t ahead);

 private:
  struct File;
  struct Close {
    void operator()(File* file) const;
  };

  std::unique_ptr<File, Close> file_;
};

}  // namespace nimbus::egress
