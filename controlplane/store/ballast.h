#pragma once

#include <cstdint>
#include <string>

#include "common/base/clock.h"
#include "common/io/fd.h"

namespace nimbus::sql {

// A file that holds disk space for the database, for when something else has filled the disk. It is given up
// a little at a time, since whatever filled the disk may still be writing.
class Ballast {
 public:
  explicit Ballast(const std::string& path);

  // Whether the disk has less room than this file would give.
  bool IsNeeded() const;
  // False if none is left.
  bool ReleaseSome();
  // Takes back what was released, once the disk has plenty of room.
  void Restore();

 private:
  uint64_t FreeBytes() const;

  Fd file_;
  bool whole_ = false;
  Deadline next_try_{{}};
};

}  // namespace nimbus::sql
