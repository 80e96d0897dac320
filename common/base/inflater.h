#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "common/base/result.h"

struct z_stream_s;

namespace nimbus {

// Decodes untrusted gzip or zlib data a bounded step at a time.
class Inflater {
 public:
  Inflater();
  ~Inflater();

  // Consumes some of `input` and returns the part of `space` that it filled. More output may be waiting if
  // that is all of it. Input after the end of a stream begins another.
  Result<std::string_view> Step(std::string_view& input, std::span<char> space);

  bool at_end() const { return at_end_; }

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool at_end_ = false;
};

}  // namespace nimbus
