#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "common/base/result.h"

struct z_stream_s;

namespace nimbus {

// Decodes untrusted gzip or zlib data a bounded step at a time.
class Inflater {
 public:
  // Some servers send deflate data with neither header, which the first byte gives away.
  explicit Inflater(bool may_be_raw = false);
  ~Inflater();

  // Consumes some of `input` and returns the part of `space` that it filled. More output may be waiting if
  // that is all of it. Input after the end of a stream begins another, unless it is zeros.
  Result<std::string_view> Step(std::string_view& input, std::span<char> space);

  // Decodes all of `input`, until `take` fails.
  Result<> Feed(std::string_view input, const std::function<Result<>(std::string_view)>& take);

  bool at_end() const { return at_end_; }

 private:
  std::unique_ptr<z_stream_s> stream_;
  bool may_be_raw_;
  bool at_end_ = false;
};

}  // namespace nimbus
