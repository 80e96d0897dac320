// A request's record is written when it ends. So that a killed proxy loses none, each request under way
// also has a slot in a mapped file, which costs no system call. The next start turns what is left there
// into records.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"
#include "common/io/fd.h"

namespace nimbus::egress {

class AuditSlots {
 public:
  static constexpr size_t kSlotBytes = 1024;
  static constexpr size_t kLongestText = kSlotBytes - 2;

  static Result<AuditSlots> Open(const std::string& path);

  // The slots that an earlier run left taken.
  std::vector<std::pair<size_t, std::string_view>> Leftovers() const;

  // `text` has no NUL and is at most kLongestText.
  Result<size_t> Take(std::string_view text);
  void Free(size_t slot);

 private:
  struct Unmap {
    void operator()(char* memory) const;
  };

  char* At(size_t slot) const { return memory_.get() + slot * kSlotBytes; }

  Fd fd_;
  std::unique_ptr<char, Unmap> memory_;
  size_t count_ = 0;
  std::vector<size_t> free_;
};

}  // namespace nimbus::egress
