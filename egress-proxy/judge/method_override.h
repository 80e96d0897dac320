// Recognises the ways in which a request asks a server to treat it as one of another method. Pure.
#pragma once

#include <string>
#include <string_view>

namespace nimbus::egress {

bool IsOverrideHeader(std::string_view name);
bool HasOverrideParameter(std::string_view query);

// Looks for a `_method` field in a URL-encoded form of any length, as its pieces pass.
class FormScanner {
 public:
  void Feed(std::string_view data);

  // True as soon as the field's name is complete, and so before its value.
  bool found() const { return found_; }

 private:
  std::string name_;
  bool in_name_ = true;
  bool found_ = false;
};

}  // namespace nimbus::egress
